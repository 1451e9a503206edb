#include "ir/ops/args.h"

#include <algorithm>

namespace braze::detail {
namespace {

template <class T>
const T* constant_of(Expr value) {
  const Node* node = value ? value.value()->node() : nullptr;
  return node && node->kind == kinds::constant ? node->attribute<T>("value") : nullptr;
}

[[noreturn]] void not_a_constant(Expr value, std::string_view what) {
  fail("needs {} that is known before the graph runs, but got {}", what,
       value ? to_string(value.value()->type) : "None");
}

Scalar number_of(Expr value) {
  if (const auto* number = constant_of<Scalar>(value)) return *number;
  const auto* tensor = constant_of<HostTensor>(value);
  if (!tensor || tensor->type().numel() != 1) not_a_constant(value, "a number");
  return tensor->get(0);
}

Expr sequence_to_expr(Builder& builder, const Datum& sequence,
                      const std::function<Expr(const Datum&)>& place) {
  const std::vector<Datum>& items = sequence.items();
  if (std::ranges::all_of(items, [](const Datum& item) { return item.kind() == Kind::integer; })) {
    Shape values;
    for (const Datum& item : items) values.push_back(item.number().to_int());
    return builder.constant(values);
  }
  std::vector<SsaValue*> elements;
  for (const Datum& item : items) elements.push_back(to_expr(builder, item, place).value());
  return builder.wrap(builder.node(kinds::list_construct, elements)->add_output(sequence.type()));
}

}  // namespace

void Args::read(Expr value, Scalar& result) { result = number_of(value); }
void Args::read(Expr value, int64_t& result) { result = number_of(value).to_int(); }
void Args::read(Expr value, double& result) { result = number_of(value).to_double(); }
void Args::read(Expr value, bool& result) { result = number_of(value).to_bool(); }
void Args::read(Expr value, DType& result) { result = dtype_from_torch_code(number_of(value).to_int()); }

void Args::read(Expr value, std::string& result) {
  const auto* text = constant_of<std::string>(value);
  if (!text) not_a_constant(value, "a string");
  result = *text;
}

void Args::read(Expr value, Shape& result) {
  if (const auto* values = constant_of<Shape>(value)) {
    result = *values;
  } else if (value && value.value()->type.is_number()) {
    result = {number_of(value).to_int()};
  } else {
    for (Expr element : elements_of(value)) {
      const Scalar number = number_of(element);
      if (number.is_floating()) fail("needs a list of ints, but it holds {}", to_string(number));
      result.push_back(number.to_int());
    }
  }
}

void Args::read(Expr value, std::vector<Expr>& result) {
  result = elements_of(value);
  for (Expr element : result)
    if (!element.is_tensor())
      fail("needs a list of tensors, but it holds {}", to_string(element.value()->type));
}

std::vector<Expr> elements_of(Expr sequence) {
  std::vector<Expr> elements;
  const Node* node = sequence ? sequence.value()->node() : nullptr;
  if (const auto* ints = constant_of<Shape>(sequence)) {
    for (int64_t value : *ints) elements.push_back(sequence.builder().constant(Scalar(value)));
  } else if (const auto* reals = constant_of<std::vector<double>>(sequence)) {
    for (double value : *reals) elements.push_back(sequence.builder().constant(Scalar(value)));
  } else if (node && (node->kind == kinds::list_construct || node->kind == kinds::tuple_construct)) {
    for (SsaValue* input : node->inputs()) elements.push_back(sequence.builder().wrap(input));
  } else {
    not_a_constant(sequence, "a list");
  }
  return elements;
}

Expr to_expr(Builder& builder, const Datum& datum, const std::function<Expr(const Datum&)>& place) {
  if (datum.is_none()) return builder.none();
  if (datum.is_number()) return builder.constant(datum.number());
  if (datum.is_tensor()) return place(datum);
  if (datum.is_sequence()) return sequence_to_expr(builder, datum, place);
  return datum.function() ? builder.constant(*datum.function()) : builder.constant(datum.string());
}

}  // namespace braze::detail
