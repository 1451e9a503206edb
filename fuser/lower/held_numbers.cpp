#include "fuser/lower/held_numbers.h"

#include <algorithm>

namespace braze::detail {
namespace {

/// An op on numbers, and the tensor op that computes the same.
struct TensorForm {
  std::string_view host, tensor;
  bool takes_floats = false;  ///< Its operands must be made floats first.
};

constexpr TensorForm tensor_forms[] = {
    {"aten::add", "aten::add"},
    {"aten::sub", "aten::sub"},
    {"aten::mul", "aten::mul"},
    {"aten::neg", "aten::neg"},
    {"prim::abs", "aten::abs"},
    {"aten::eq", "aten::eq"},
    {"aten::ne", "aten::ne"},
    {"aten::lt", "aten::lt"},
    {"aten::le", "aten::le"},
    {"aten::gt", "aten::gt"},
    {"aten::ge", "aten::ge"},
    {"aten::__and__", "aten::bitwise_and"},
    {"aten::__or__", "aten::bitwise_or"},
    {"aten::__not__", "aten::logical_not"},
    {"aten::isfinite", "aten::isfinite"},
    {"aten::isinf", "aten::isinf"},
    {"aten::isnan", "aten::isnan"},
    {"aten::div", "aten::div", true},
    {"aten::pow", "aten::pow", true},
    {"aten::sqrt", "aten::sqrt", true},
    {"aten::exp", "aten::exp", true},
    {"aten::log", "aten::log", true},
    {"aten::sin", "aten::sin", true},
    {"aten::cos", "aten::cos", true},
    {"aten::fabs", "aten::abs", true},
};

/// The dtype of the number that a conversion such as aten::Float gives, unless it may fail or is none.
std::optional<DType> converted_dtype(std::string_view kind, DType from) {
  if (kind == "aten::Float" || kind == "aten::FloatImplicit") return DType::f64;
  if (kind == "aten::Bool" || kind == "aten::is_nonzero") return DType::boolean;
  if ((kind == "aten::Int" || kind == "aten::IntImplicit") && !is_floating(from)) return DType::i64;
  if (kind == "aten::item" || kind == "aten::ScalarImplicit" || kind == "aten::_local_scalar_dense")
    return from;
  return std::nullopt;
}

Slot held_in(const Slot& tensor) {
  return {.datum = Scalar(1).to(tensor.datum.tensor()->type().dtype), .held = tensor.datum};
}

}  // namespace

/// With a `dtype`, the result is a copy, and `slot` may be any tensor of one element.
Slot HeldNumbers::as_tensor(const Slot& slot, std::optional<DType> dtype) const {
  const Slot tensor = slot.is_held()           ? Slot{slot.held}
                      : slot.datum.is_number() ? call("prim::NumToTensor", {slot})
                                               : slot;
  return dtype ? call("braze::number", {tensor, {Scalar(torch_code(*dtype))}}) : tensor;
}

bool HeldNumbers::hold_items(const Overload& overload, Slots& inputs) const {
  bool holds_any = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Datum& given = inputs[i].datum;
    if (overload.parameter(i, inputs.size()).accepts != Accepts::item || !given.is_tensor()) continue;
    const TensorType& type = given.tensor()->type();
    if (type.numel() != 1 || symbol_of(given).known()) continue;
    const DType dtype = is_floating(type.dtype)  ? DType::f64
                        : is_integer(type.dtype) ? DType::i64
                                                 : type.dtype;
    inputs[i] = held_in(as_tensor(inputs[i], dtype));
    holds_any = true;
  }
  return holds_any;
}

std::optional<Slots> HeldNumbers::run(const Node& node, const Slots& inputs) const {
  if (node.kind == "aten::_assert_scalar") {
    require(inputs[0], true, inputs[1].datum.string());
    return Slots();
  }
  if (!std::ranges::all_of(inputs, [](const Slot& input) { return input.datum.is_number(); }))
    return std::nullopt;
  if (const auto dtype = converted_dtype(node.kind, inputs[0].datum.number().dtype()))
    return Slots{held_in(as_tensor(inputs[0], dtype))};
  const auto* form = std::ranges::find(tensor_forms, node.kind, &TensorForm::host);
  const bool has_base = node.kind == "aten::log" && inputs.size() == 2;
  if (form == std::end(tensor_forms) || has_base) return std::nullopt;
  Slots operands;
  for (const Slot& input : inputs)
    operands.push_back(as_tensor(input, form->takes_floats ? std::optional(DType::f64) : std::nullopt));
  if (node.kind == "aten::pow") {
    const Slot zero{Scalar(0)};
    const Slot is_pole = call("aten::bitwise_and",
                              {call("aten::eq", {operands[0], zero}), call("aten::lt", {operands[1], zero})});
    require(is_pole, false, "cannot raise zero to a negative power");
  }
  return Slots{held_in(call(form->tensor, operands))};
}

void HeldNumbers::require(const Slot& condition, bool wanted, const std::string& message) const {
  const Slot tensor = as_tensor(condition);
  call_op_("braze::require", {wanted ? tensor : call("aten::logical_not", {tensor}), {message}}, 0);
}

Slot HeldNumbers::select(const Slot& condition, const Slot& if_true, const Slot& if_false) const {
  return held_in(call("aten::where", {as_tensor(condition), as_tensor(if_true), as_tensor(if_false)}));
}

}  // namespace braze::detail
