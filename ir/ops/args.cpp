// Calling a row: its arguments and their defaults, the in-place and out= forms, and errors that name the op.

#include "ir/ops/args.h"

#include <algorithm>

#include "ir/ops/builder/structure.h"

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

[[noreturn]] void rethrow_for(const Overload& overload, const Error& error, const Location& location) {
  if (error.located()) throw Error(error);
  const std::string& message = error.message();
  const bool is_predicate =
      message.starts_with("cannot ") || message.starts_with("needs ") || message.starts_with("is ");
  fail_at(location, "{}{}{}", overload.name(), is_predicate ? " " : ": ", message);
}

Args bind_arguments(Builder& builder, const OpRow& row, std::span<const Expr> arguments) {
  std::vector<Expr> values(arguments.begin(), arguments.end());
  for (size_t i = values.size(); i < row.parameters.size() && !row.variadic; ++i) {
    const Datum& fallback = row.parameters[i].fallback.value();
    values.push_back(fallback.is_none() ? Expr() : to_expr(builder, fallback));
  }
  for (Expr& value : values)
    if (value && value.value()->type.kind == Kind::none) value = {};
  return {builder, row, std::move(values)};
}

/// `result`, in memory that nothing else shows. Values from `first_new` on were made by this call. The memory
/// is dense, unless the definition chose a layout by writing to that very view.
Expr owned(Expr result, int first_new) {
  const SsaValue* root = view_root(result.value());
  const bool is_source = traits(root->prim()).category == Category::source;
  const bool fills = is_dense(result.sizes(), result.strides()) && root->tensor().numel() == result.numel();
  const auto is_write = [](const Use& use) { return use.user->prim == Prim::copy && use.index == 0; };
  const bool is_own = root->id() >= first_new && !is_source &&
                      (fills || std::ranges::any_of(result.value()->uses(), is_write));
  return is_own ? result : clone(result);
}

/// Whether a view op kept to the memory of its operand, or of a tensor in that list.
bool shows(Expr result, Expr operand) {
  if (!operand.is_tensor())
    return std::ranges::any_of(elements_of(operand), [&](Expr element) { return shows(result, element); });
  const SsaValue* value = result.value();
  while (value != operand.value() && is_view(value->prim())) value = value->node()->input(0);
  return value == operand.value();
}

Expr store(const OpRow& row, Expr destination, Expr result) {
  if (result.value() == destination.value()) {
    // A write that changes nothing, as in pow_(1), still starts a new tensor for a gradient. An idle dropout_
    // does not write.
    if (row.effect == Effect::view || !is_floating(result.dtype())) return destination;
    result = clone(result);
  }
  if (!can_cast(result.dtype(), destination.dtype()) || result.sizes() != destination.sizes())
    fail("cannot write a result of type {} to a tensor of type {}", result, destination);
  if (overlaps_itself(destination.sizes(), destination.strides()))
    fail("cannot write to a tensor whose elements share memory: {} has strides {}", destination,
         to_string(destination.strides()));
  return assign(destination, result);
}

std::vector<Expr> emit_form(Builder& builder, const Overload& overload, std::span<const Expr> arguments) {
  const OpRow& row = *overload.row;
  const int first_new = builder.graph().id_limit();
  const size_t inputs = overload.form == Form::out ? row.parameters.size() : arguments.size();
  Args args = bind_arguments(builder, row, arguments.first(inputs));
  if (overload.form != Form::functional)
    args.destination = arguments[overload.form == Form::out ? inputs : 0];
  std::vector<Expr> results = row.define(args).tensors;
  for (size_t i = 0; i < results.size(); ++i) {
    if (overload.form != Form::functional)
      results[i] = store(row, arguments[overload.form == Form::out ? inputs + i : 0], results[i]);
    else if (row.effect != Effect::view || !shows(results[i], arguments[row.viewed_argument()]))
      results[i] = owned(results[i], first_new);
  }
  return results;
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
  if (datum.function()) return builder.constant(*datum.function());
  if (!datum.is_sequence()) return builder.constant(datum.string());
  const std::vector<Datum>& items = datum.items();
  if (std::ranges::all_of(items, [](const Datum& item) { return item.kind() == Kind::integer; })) {
    Shape values;
    for (const Datum& item : items) values.push_back(item.number().to_int());
    return builder.constant(values);
  }
  std::vector<SsaValue*> elements;
  for (const Datum& item : items) elements.push_back(to_expr(builder, item, place).value());
  return builder.wrap(builder.node(kinds::list_construct, elements)->add_output(datum.type()));
}

std::vector<Expr> emit(Builder& builder, const Overload& overload, std::span<const Expr> arguments) {
  if (!overload.row->define) bug("{} is not a tensor op", overload.name());
  try {
    return emit_form(builder, overload, arguments);
  } catch (const Error& error) {
    rethrow_for(overload, error, builder.location);
  }
}

Expr call(Builder& builder, std::string_view name, std::span<const Expr> arguments) {
  static const Type none(Kind::none);
  std::vector<const Type*> types;
  for (const Expr& argument : arguments) types.push_back(argument ? &argument.value()->type : &none);
  const std::optional<Overload> overload = find_overload(name, types);
  if (!overload || !overload->row->define || overload->row->results != 1 || overload->row->returns_list)
    fail_at(builder.location, "no op {} gives one tensor for these {} arguments", name, arguments.size());
  return emit(builder, *overload, arguments)[0];
}

Datum evaluate(const Node& node, const Overload& overload, std::span<const Datum> arguments) {
  const OpRow& row = *overload.row;
  if (!row.evaluate) bug("{} is not a host op", overload.name());
  try {
    if (row.variadic || arguments.size() == row.parameters.size()) return row.evaluate(arguments);
    std::vector<Datum> filled(arguments.begin(), arguments.end());
    while (filled.size() < row.parameters.size())
      filled.push_back(row.parameters[filled.size()].fallback.value());
    return row.evaluate(filled);
  } catch (const Error& error) {
    rethrow_for(overload, error, node.location);
  }
}

}  // namespace braze::detail
