#include "ir/ops/expansion.h"

#include "ir/ops/args.h"
#include "ir/ops/default_dtype.h"

namespace braze::detail {
namespace {

std::vector<Datum> unpack(const Node& node, std::span<const Datum> arguments) {
  if (arguments.size() != 1 || !arguments[0].is_sequence())
    fail_at(node.location, "{} needs one list or tuple", node.kind);
  const std::vector<Datum>& items = arguments[0].items();
  if (items.size() != node.output_count())
    fail_at(node.location, "{} cannot unpack {} values into {}", node.kind, items.size(),
            node.output_count());
  return items;
}

/// Graph text writes the elements of a bool[] as 0 and 1.
Datum list_of_ints(const Shape& values, const Type& type) {
  const Kind element = type.elements.empty() ? Kind::integer : type.elements[0].kind;
  const DType dtype = element == Kind::boolean ? DType::boolean
                      : element == Kind::real  ? DType::f64
                                               : DType::i64;
  std::vector<Datum> items;
  for (int64_t value : values) items.emplace_back(Scalar(value).to(dtype));
  return type.kind == Kind::tuple ? Datum::tuple(std::move(items)) : Datum::list(std::move(items));
}

Expr python_number(Builder& builder, Scalar value) {
  const Expr literal = builder.literal(HostTensor::of(value, value.dtype()));
  literal.value()->node()->set_attribute("number", Scalar(1));
  return literal;
}

}  // namespace

Expansion::Expansion(const Node& node, const Overload& overload, std::span<const Datum> arguments) {
  Builder builder(graph);
  builder.location = node.location;
  builder.default_dtype = default_dtype_of(node);
  std::vector<Expr> values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_read = overload.parameter(i, arguments.size()).accepts == Accepts::item;
    const bool is_written = overload.writes(i, arguments.size());
    values.push_back(to_expr(builder, arguments[i], [&](const Datum& datum) {
      const TensorHandle& tensor = *datum.tensor();
      if (is_read && tensor.type().numel() == 1) return builder.constant(tensor.item());
      if (tensor.was_number() && !is_written) return python_number(builder, tensor.item());
      tensors.push_back(datum.tensor());
      return builder.input(tensor.type());
    }));
  }
  for (Expr result : emit(builder, overload, values)) graph.add_output(result.value());
}

Datum constant_datum(const Node& constant, const std::function<Datum(const HostTensor&)>& load) {
  if (const auto* number = constant.attribute<Scalar>("value")) return *number;
  if (const auto* text = constant.attribute<std::string>("value")) return *text;
  if (const auto* tensor = constant.attribute<HostTensor>("value")) return load(*tensor);
  if (const auto* ints = constant.attribute<Shape>("value"))
    return list_of_ints(*ints, constant.output()->type);
  if (const auto* reals = constant.attribute<std::vector<double>>("value")) {
    std::vector<Datum> items;
    for (double value : *reals) items.emplace_back(Scalar(value));
    return Datum::list(std::move(items));
  }
  if (const auto* function = constant.attribute<std::shared_ptr<const Graph>>("Subgraph")) return *function;
  if (constant.attribute<Elided>("value"))
    fail_at(constant.location,
            "the value of %{} is missing: PyTorch printed it as <Tensor>; make it an input of the graph",
            constant.output()->name);
  return {};
}

std::optional<std::vector<Datum>> evaluate_container(const Node& node, std::span<const Datum> arguments) {
  if (node.kind == kinds::list_unpack || node.kind == kinds::tuple_unpack) return unpack(node, arguments);
  const bool is_list = node.kind == kinds::list_construct;
  if (!is_list && node.kind != kinds::tuple_construct) return std::nullopt;
  if (node.output_count() != 1)
    fail_at(node.location, "{} gives 1 result, not {}", node.kind, node.output_count());
  try {
    count_items(arguments);
  } catch (const Error& error) {
    fail_at(node.location, "{}: {}", node.kind, error.message());
  }
  std::vector<Datum> items(arguments.begin(), arguments.end());
  return std::vector{is_list ? Datum::list(std::move(items)) : Datum::tuple(std::move(items))};
}

}  // namespace braze::detail
