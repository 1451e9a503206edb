// Elementwise arithmetic that is more than one primitive.

#include <cmath>
#include <limits>
#include <numbers>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// `a + alpha * b` or `a - alpha * b`.
template <Pointwise op>
Expr combine(Expr a, Expr b, Expr alpha) {
  if (op == Pointwise::sub && (a.dtype() == DType::boolean || b.dtype() == DType::boolean))
    fail("cannot subtract bools; use logical_xor or logical_not");
  const DType dtype = result_dtype(std::array<ExprOrNumber, 2>{a, b});
  if (is_floating(alpha.dtype()) && !is_floating(dtype))
    fail("needs an integer alpha for operands of dtype {}", text_name(dtype));
  if (is_constant(alpha, 1)) return apply(op, a, b);
  const Elementwise frame({a, b}, Promotion::common, anything);
  const Expr first = frame.widen(a), second = frame.widen(b);
  return frame.finish(apply(op, first, second * frame.widen(alpha)));
}

/// `result`, with a fault wherever an integer divisor is zero.
Expr divided_by(Expr divisor, Expr result) {
  const bool is_safe = is_floating(divisor.dtype()) || (divisor.constant() && !is_constant(divisor, 0));
  return is_safe ? result : checked(result, divisor != 0, "integer division by zero");
}

/// Whether a division towards zero, which left `rest`, ended above the exact quotient.
Expr rounded_up(Expr rest, Expr divisor) { return (rest != 0) & ((rest < 0) != (divisor < 0)); }

Expr remainder(Expr a, Expr b) {
  const Expr rest = divided_by(b, fmod(a, b));
  return where(rounded_up(rest, b), rest + b, rest);
}

Expr truncated_remainder(Expr a, Expr b) { return divided_by(b, fmod(a, b)); }

/// Unlike a division, a remainder of halves takes a number as PyTorch rounds it to their dtype.
template <Expr (*formula)(Expr, Expr)>
Expr of_rounded_operands(Expr a, Expr b) {
  const Elementwise frame({a, b}, Promotion::common, numbers);
  const Expr x = widened(cast(a, frame.dtype())), y = widened(cast(b, frame.dtype()));
  return frame.finish(formula(x, y));
}

Expr floor_divide(Expr a, Expr b) {
  if (!is_floating(a.dtype())) {
    const Expr quotient = divided_by(b, apply(Pointwise::quotient, a, b));
    return quotient - cast(rounded_up(a - quotient * b, b), a.dtype());
  }
  // floor(a / b) would be one too large where the division rounds up to a whole number.
  const Expr ratio = a / b;
  const Expr rest = fmod(a, b);
  const Expr towards_zero = (a - rest) / b;
  const Expr quotient = where(rounded_up(rest, b), towards_zero - 1, towards_zero);
  const Expr below = floor(quotient);
  const Expr nearest = where(quotient - below > 0.5, below + 1, below);
  return detach(where(b == 0, ratio, where(quotient == 0, copysign(0, ratio), nearest)));
}

Expr divide(Expr a, Expr b, const std::optional<std::string>& rounding) {
  if (!rounding) return a / b;
  if (rounding != "trunc" && rounding != "floor")
    fail("needs the rounding mode None, 'trunc' or 'floor', but got '{}'", *rounding);
  const Elementwise frame({a, b}, Promotion::common, numbers);
  const bool truncates_floats = rounding == "trunc" && is_floating(frame.dtype());
  // PyTorch rounds a quotient of halves before it truncates it, unless the divisor is one number.
  if (truncates_floats && b.is_tensor() && b.rank() > 0) return detach(trunc(a / b));
  const Expr x = frame.widen(a), y = frame.widen(b);
  if (truncates_floats) return frame.finish(detach(trunc(x / y)));
  return frame.finish(rounding == "floor" ? floor_divide(x, y)
                                          : divided_by(y, apply(Pointwise::quotient, x, y)));
}

/// The powers that PyTorch computes without pow; absent for any other.
Expr simple_power(Expr x, Expr exponent) {
  if (is_constant(exponent, 0)) return full(x.builder(), x.sizes(), 1, x.dtype());
  if (is_constant(exponent, 1)) return x;
  if (is_constant(exponent, 2)) return x * x;
  if (is_constant(exponent, 3)) return x * x * x;
  if (!is_floating(x.dtype())) return {};
  if (is_constant(exponent, 0.5)) return sqrt(x);
  if (is_constant(exponent, -0.5)) return rsqrt(x);
  if (is_constant(exponent, -1)) return 1 / x;
  // Differentiating the quotient would multiply infinity by zero at 0.
  if (is_constant(exponent, -2)) return with_gradient(1 / (x * x), pow(x, -2));
  return {};
}

/// If the exponent turns out to be 0.5 or -0.5, PyTorch takes a square root, which differs from pow at -0 and
/// minus infinity.
Expr like_root(Expr power, Expr x, Expr exponent) {
  const Expr root = where(x == -HUGE_VAL, NAN, copysign(power, x));
  return with_gradient(where(abs(exponent) == 0.5, root, power), power);
}

Expr power(Expr base, Expr exponent) {
  if (!exponent.is_number()) return pow(base, exponent);
  const Elementwise frame({base, exponent}, Promotion::common, anything);
  const Expr x = frame.widen(base);
  if (const Expr result = simple_power(x, exponent)) return frame.finish(result);
  const Expr result = pow(x, frame.widen(exponent));
  if (is_floating(frame.dtype()))
    return frame.finish(exponent.constant() ? result : like_root(result, x, frame.widen(exponent)));
  const std::string negative = "cannot raise integers to a negative integer power";
  const std::optional<Scalar> known = exponent.constant();
  if (known && known->to_int() < 0) throw Error(negative);
  return frame.finish(known ? result : checked(result, cast(exponent, DType::i64) >= 0, negative));
}

/// Exact at both ends.
Expr lerp(Expr start, Expr end, Expr weight) {
  const Expr span = end - start;
  const Expr near_start = abs(weight) < 0.5;
  return where(near_start, start, end) + where(near_start, weight, weight - 1) * span;
}

template <Pointwise rounding>
Expr whole(Expr x) {
  return is_integer(x.dtype()) ? x : apply(rounding, x);
}

Expr round_to(Expr x, int64_t decimals) {
  const double scale = std::pow(10.0, std::fabs(static_cast<double>(decimals)));
  return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
}

Expr logaddexp(Expr a, Expr b) {
  const Expr ascending = a < b;
  const Expr high = where(ascending, b, a), low = where(ascending, a, b);
  return where((a == b) & isinf(a), a, high + log1p(exp(low - high)));
}

Expr xlogy(Expr x, Expr y) {
  const Expr absent = x == 0;
  const Expr value = where(absent & (y == y), 0, x * log(y));
  return with_gradient(value, x * log(where(absent & (y <= 0), 1, y)));
}

Expr logit(Expr self, Expr eps) {
  const Elementwise frame({self}, Promotion::floating, floats);
  Expr x = frame.widen(self);
  if (eps) {
    const Expr low = cast(eps, frame.dtype());  // PyTorch rounds both bounds to the dtype of the result.
    x = clamp(x, widened(low), widened(1 - low));
  }
  // Differentiating the quotient would give NaN at 0 and 1.
  return frame.finish(with_gradient(log(x / (1 - x)), log(x) - log(1 - x)));
}

/// Near 0, sinc is a series, since the quotient's derivatives cancel there.
Expr sinc(Expr x) {
  const Expr angle = std::numbers::pi * x, is_near = abs(angle) < 0.25;
  const Expr squared = square(where(is_near, angle, 0)), far = where(is_near, 1, angle);
  Expr series = 1 - squared * (1.0 / (12 * 13));
  for (int n = 10; n > 0; n -= 2) series = 1 - squared * (1.0 / (n * (n + 1))) * series;
  return where(is_near, series, sin(far) / far);
}

double largest_finite(DType dtype) {
  if (dtype == DType::f16) return 0x1.ffcp15;
  if (dtype == DType::bf16) return 0x1.fep127;
  return dtype == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Expr nan_to_num(Expr x, Expr nan, Expr above, Expr below) {
  if (!is_floating(x.dtype())) return x;
  const auto given_or = [&](Expr given, double fallback) {
    return given ? cast(given, x.dtype()) : x.builder().literal(fallback, x.dtype());
  };
  const double largest = largest_finite(x.dtype());
  Expr result = where(isnan(x), given_or(nan, 0), x);
  result = where(x == HUGE_VAL, given_or(above, largest), result);
  return where(x == -HUGE_VAL, given_or(below, -largest), result);
}

/// _add_relu stands for add_ then relu_ too, which clamp the sum as the destination holds it: wrapped, if
/// narrower.
Expr add_relu(const Args& args) {
  const Expr sum = combine<Pointwise::add>(args[0], args[1], args[2]);
  const bool converts = args.destination && can_cast(sum.dtype(), args.destination.dtype());
  return relu(converts ? cast(sum, args.destination.dtype()) : sum);
}

}  // namespace

void add_arithmetic(Registry& table) {
  using enum Promotion;
  table.op("aten::add[_](Tensor self, Operand other, Scalar alpha=1)", combine<Pointwise::add>);
  table.op("aten::sub[_](Tensor self, Operand other, Scalar alpha=1)", combine<Pointwise::sub>);
  table.op("aten::rsub(Tensor self, Operand other, Scalar alpha=1)",
           [](Expr a, Expr b, Expr alpha) { return combine<Pointwise::sub>(b, a, alpha); });
  table.op("aten::_add_relu[_](Tensor self, Operand other, Scalar alpha=1)", add_relu);
  table.alias("aten::add_relu", "aten::_add_relu");

  table.op("aten::div[_](Tensor self, Operand other)", [](Expr a, Expr b) { return a / b; });
  table.alias("aten::true_divide", "aten::div");
  table.op("aten::div[_](Tensor self, Operand other, str? rounding_mode)", divide);
  table.op("aten::div(Scalar self, Tensor other)", [](Expr a, Expr b) { return a / b; });
  table.elementwise("aten::floor_divide[_](Tensor self, Operand other)", common, numbers, floor_divide);
  table.op("aten::remainder[_](Tensor self, Operand other)", of_rounded_operands<remainder>);
  table.op("aten::remainder(Operand self, Tensor other)", of_rounded_operands<remainder>);
  table.op("aten::fmod[_](Tensor self, Operand other)", of_rounded_operands<truncated_remainder>);
  table.op("aten::reciprocal[_](Tensor self)", [](Expr x) { return 1 / x; });

  table.op("aten::pow[_](Tensor self, Operand exponent)", power);
  table.op("aten::pow(Scalar self, Tensor exponent)", [](Expr a, Expr b) { return pow(a, b); });
  table.op("aten::square[_](Tensor self)", [](Expr x) { return power(x, x.builder().constant(Scalar(2))); });
  table.elementwise("aten::addcmul[_](Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)", common,
                    numbers, [](Expr x, Expr a, Expr b, Expr value) { return x + scaled(a, value) * b; });
  table.elementwise("aten::addcdiv[_](Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)", common,
                    floats, [](Expr x, Expr a, Expr b, Expr value) { return x + scaled(a, value) / b; });
  table.elementwise("aten::lerp[_](Tensor self, Tensor end, Operand weight)", common, floats, lerp);

  table.elementwise("aten::sign[_](Tensor self)", common, anything,
                    [](Expr x) { return x.dtype() == DType::boolean ? x : sign(x); });
  table.elementwise("aten::frac[_](Tensor self)", common, floats, [](Expr x) { return x - trunc(x); });
  table.op("aten::floor[_](Tensor self)", whole<Pointwise::floor>);
  table.op("aten::ceil[_](Tensor self)", whole<Pointwise::ceil>);
  table.op("aten::trunc[_](Tensor self)", whole<Pointwise::trunc>);
  table.op("aten::round[_](Tensor self)", whole<Pointwise::round>);
  table.elementwise("aten::round[_](Tensor self, int decimals)", common, floats, round_to);
  table.op("aten::nan_to_num[_](Tensor self, Scalar? nan=None, Scalar? posinf=None, Scalar? neginf=None)",
           nan_to_num);
  table.elementwise("aten::logaddexp(Tensor self, Tensor other)", common, floats, logaddexp);
  table.elementwise("aten::xlogy[_](Tensor self, Operand other)", floating, floats, xlogy);
  table.elementwise("aten::xlogy(Operand self, Tensor other)", floating, floats, xlogy);
  table.op("aten::logit[_](Tensor self, Scalar? eps=None)", logit);
  table.elementwise("aten::sinc[_](Tensor self)", floating, floats, sinc);
  table.op("aten::deg2rad[_](Tensor self)", [](Expr x) { return x * (std::numbers::pi / 180); });
  table.op("aten::rad2deg[_](Tensor self)", [](Expr x) { return x * (180 / std::numbers::pi); });
}

}  // namespace braze::detail
