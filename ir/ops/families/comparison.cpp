// Tests, logic and selection.

#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

Expr truth(Expr x) { return cast(x, DType::boolean); }
Expr falses_like(Expr x) { return full(x.builder(), x.sizes(), false, DType::boolean); }

Expr is_finite(Expr x) { return is_floating(x.dtype()) ? abs(x) < HUGE_VAL : ~falses_like(x); }

Expr signbit(Expr x) { return is_floating(x.dtype()) ? copysign(1, x) < 0 : x < 0; }

Expr is_close(Expr a, Expr b, double rtol, double atol, bool equal_nan) {
  if (a.dtype() != b.dtype())
    fail("needs one dtype, but got {} and {}", text_name(a.dtype()), text_name(b.dtype()));
  if (!(rtol >= 0 && atol >= 0))
    fail("needs tolerances of at least 0, but got rtol={} and atol={}", rtol, atol);
  const Expr same = equal_nan ? (a == b) | (isnan(a) & isnan(b)) : a == b;
  if (rtol == 0 && atol == 0) return same;
  const DType real = is_floating(a.dtype()) ? a.dtype() : a.builder().default_dtype;
  const Expr error = abs(cast(a, real) - cast(b, real));
  const auto number = [&](double value) { return a.builder().parameter(value); };
  return same | (is_finite(error) & (error <= abs(cast(b, real) * number(rtol)) + number(atol)));
}

Expr select_by(Expr condition, Expr a, Expr b) {
  return where(condition.dtype() == DType::u8 ? truth(condition) : condition, a, b);
}

Expr masked_fill(Expr x, Expr mask, Expr value) {
  return contiguous(where(mask, element(value, x.dtype()), x));
}

Expr clamp_between(Expr x, Expr low, Expr high) {
  if (!low && !high) fail("needs a lower or an upper bound");
  std::vector<Expr> operands{x};
  for (Expr bound : {low, high})
    if (bound) operands.push_back(bound);
  const Elementwise frame(std::move(operands), Promotion::common, anything);
  const auto widen = [&](Expr bound) {
    if (!bound) return bound;
    return frame.widen(bound.is_number() ? element(bound, frame.dtype()) : bound);
  };
  const Expr from = widen(low), to = widen(high);
  return frame.finish(clamp(frame.widen(x), from, to));
}

}  // namespace

void add_comparisons(Registry& table) {
  using enum Promotion;

  table.op("aten::isnan(Tensor self)", [](Expr x) { return isnan(x); });
  table.elementwise("aten::isinf(Tensor self)", compare, anything,
                    [](Expr x) { return is_floating(x.dtype()) ? isinf(x) : falses_like(x); });
  table.elementwise("aten::isfinite(Tensor self)", compare, anything, is_finite);
  table.op(
      "aten::isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)",
      is_close);
  table.op("aten::isposinf(Tensor self)", [](Expr x) { return x == HUGE_VAL; });
  table.op("aten::isneginf(Tensor self)", [](Expr x) { return x == -HUGE_VAL; });
  table.elementwise("aten::signbit(Tensor self)", compare, anything, signbit);

  table.op("aten::logical_not[_](Tensor self)", [](Expr x) { return ~truth(x); });
  table.op("aten::logical_and[_](Tensor self, Tensor other)",
           [](Expr a, Expr b) { return truth(a) & truth(b); });
  table.op("aten::logical_or[_](Tensor self, Tensor other)",
           [](Expr a, Expr b) { return truth(a) | truth(b); });
  table.op("aten::logical_xor[_](Tensor self, Tensor other)",
           [](Expr a, Expr b) { return truth(a) ^ truth(b); });

  table.op("aten::bitwise_and(Scalar self, Tensor other)", [](Expr a, Expr b) { return a & b; });
  table.op("aten::bitwise_or(Scalar self, Tensor other)", [](Expr a, Expr b) { return a | b; });
  table.op("aten::bitwise_xor(Scalar self, Tensor other)", [](Expr a, Expr b) { return a ^ b; });

  table.op("aten::where(Tensor condition, Operand self, Operand other)", select_by);
  table.op("aten::masked_fill[_](Tensor self, Tensor mask, Operand value)", masked_fill);

  table.op("aten::clamp[_](Tensor self, Operand? min=None, Operand? max=None)", clamp_between);
  table.op("aten::clamp_min[_](Tensor self, Operand min)",
           [](Expr x, Expr low) { return clamp_between(x, low, {}); });
  table.op("aten::clamp_max[_](Tensor self, Operand max)",
           [](Expr x, Expr high) { return clamp_between(x, {}, high); });
  table.op("aten::max(Tensor self, Tensor other)", [](Expr a, Expr b) { return maximum(a, b); });
  table.op("aten::min(Tensor self, Tensor other)", [](Expr a, Expr b) { return minimum(a, b); });
  table.elementwise("aten::fmax(Tensor self, Tensor other)", common, anything,
                    [](Expr a, Expr b) { return where((a >= b) | isnan(b), a, b); });
  table.elementwise("aten::fmin(Tensor self, Tensor other)", common, anything,
                    [](Expr a, Expr b) { return where((a <= b) | isnan(b), a, b); });
}

}  // namespace braze::detail
