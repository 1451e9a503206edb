// The rows that follow from the table of pointwise primitives, and PyTorch's other names for pointwise ops.

#include "ir/ops/builder/custom.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

constexpr std::pair<std::string_view, std::string_view> other_names[] = {
    {"aten::__and__", "aten::bitwise_and"},
    {"aten::__or__", "aten::bitwise_or"},
    {"aten::__xor__", "aten::bitwise_xor"},
    {"aten::absolute", "aten::abs"},
    {"aten::arccos", "aten::acos"},
    {"aten::arccosh", "aten::acosh"},
    {"aten::arcsin", "aten::asin"},
    {"aten::arcsinh", "aten::asinh"},
    {"aten::arctan", "aten::atan"},
    {"aten::arctan2", "aten::atan2"},
    {"aten::arctanh", "aten::atanh"},
    {"aten::clip", "aten::clamp"},
    {"aten::divide", "aten::div"},
    {"aten::fix", "aten::trunc"},
    {"aten::greater", "aten::gt"},
    {"aten::greater_equal", "aten::ge"},
    {"aten::less", "aten::lt"},
    {"aten::less_equal", "aten::le"},
    {"aten::multiply", "aten::mul"},
    {"aten::negative", "aten::neg"},
    {"aten::not_equal", "aten::ne"},
    {"aten::sgn", "aten::sign"},
    {"aten::special_erf", "aten::erf"},
    {"aten::special_erfc", "aten::erfc"},
    {"aten::special_expit", "aten::sigmoid"},
    {"aten::special_logit", "aten::logit"},
    {"aten::special_sinc", "aten::sinc"},
    {"aten::subtract", "aten::sub"},
    {"prim::abs", "aten::abs"},
};

Expr call_custom(const Args& args) {
  std::vector<Expr> operands;
  const auto is_operand = [](Expr x) { return x && (x.is_tensor() || x.value()->type.is_number()); };
  while (operands.size() < args.size() && is_operand(args[operands.size()]))
    operands.push_back(args[operands.size()]);
  const Expr name = operands.size() + 1 == args.size() ? args[operands.size()] : Expr();
  if (!name || name.value()->type.kind != Kind::string) fail("needs tensors or numbers, and then a name");
  return apply_custom(find_custom(args.get<std::string>(operands.size())), operands);
}

}  // namespace

void add_primitives(Registry& table) {
  for (const PointwiseRow& primitive : pointwise_rows()) {
    // A family that wraps a primitive has given it the same form as here, in-place form included.
    if (primitive.promotion == Promotion::special || table.has_in_place(primitive.name)) continue;
    const std::string signature =
        fmt::format("{}[_](Tensor self{})", primitive.name, primitive.arity == 1 ? "" : ", Operand other");
    table.op(signature, Definition([op = primitive.op](const Args& args) {
               return args.size() == 1 ? apply(op, args[0]) : apply(op, args[0], args[1]);
             }));
  }
  table.op("braze::check(Tensor self, Tensor ok, str message)", checked);
  table.op("braze::custom(Any... operands_and_name)", call_custom);
  for (const auto& [name, existing] : other_names) table.alias(name, existing);
}

}  // namespace braze::detail
