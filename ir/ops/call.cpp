// Calling a row: defaults, the in-place and out= forms, and errors that name the op.

#include <algorithm>

#include "ir/ops/args.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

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
    fail("cannot write a result of type {} to a tensor of type {}", to_string(result.type()),
         to_string(destination.type()));
  if (overlaps_itself(destination.sizes(), destination.strides()))
    fail("cannot write to a tensor whose elements share memory: {} has strides {}",
         to_string(destination.type()), to_string(destination.strides()));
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
    switch (overload.form) {
      case Form::functional:
        if (row.effect != Effect::view || !shows(results[i], arguments[row.viewed_argument()]))
          results[i] = owned(results[i], first_new);
        break;
      case Form::in_place: results[i] = store(row, arguments[0], results[i]); break;
      case Form::out: results[i] = store(row, arguments[inputs + i], results[i]); break;
    }
  }
  return results;
}

}  // namespace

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
