#pragma once

#include <span>
#include <string>

#include "ir/ops/builder/expr.h"

// Elementwise mathematics on Expr. Each function broadcasts and promotes as eager PyTorch does, computes
// halves in float and rounds the result, and emits canonical primitives. At least one operand is an Expr.
// Bad operands throw an Error without a location.

namespace braze::detail {

/// PyTorch's `result_type`: tensors with dimensions outrank 0-dim tensors, which outrank numbers, unless
/// the lesser operand is of a higher category (bool, integer, floating).
DType result_dtype(std::span<const ExprOrNumber> operands);

/// The strides that eager PyTorch gives an elementwise result of these operands, which broadcast to `sizes`.
Shape elementwise_strides(std::span<const ExprOrNumber> operands, const Shape& sizes);
/// The type of such a result. `operands` are as the user gave them, so that errors show their dtypes.
TensorType elementwise_type(std::span<const ExprOrNumber> operands, DType dtype);

/// `x` as a tensor of `dtype`; `x` itself if it is one already. Numbers become 0-dim tensors.
Expr cast(Expr x, DType dtype);
Expr cast(Builder& builder, const ExprOrNumber& x, DType dtype);
/// `x` in the dtype that arithmetic on it is done in.
inline Expr widened(Expr x) { return cast(x, compute_dtype(x.dtype())); }

/// Any row of the pointwise table whose promotion is not special.
Expr apply(Pointwise op, std::span<const ExprOrNumber> operands);
inline Expr apply(Pointwise op, const ExprOrNumber& x) { return apply(op, std::span(&x, 1)); }
Expr apply(Pointwise op, const ExprOrNumber& a, const ExprOrNumber& b);

/// `condition` must be bool.
Expr where(Expr condition, const ExprOrNumber& a, const ExprOrNumber& b);
/// `x`, with a fault that says `message` wherever `ok` is false.
Expr checked(Expr x, Expr ok, const std::string& message);

inline Expr operator+(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::add, a, b); }
inline Expr operator-(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::sub, a, b); }
inline Expr operator*(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::mul, a, b); }
inline Expr operator/(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::div, a, b); }
inline Expr operator&(const ExprOrNumber& a, const ExprOrNumber& b) {
  return apply(Pointwise::bit_and, a, b);
}
inline Expr operator|(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::bit_or, a, b); }
inline Expr operator^(const ExprOrNumber& a, const ExprOrNumber& b) {
  return apply(Pointwise::bit_xor, a, b);
}
inline Expr operator==(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::eq, a, b); }
inline Expr operator!=(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::ne, a, b); }
inline Expr operator<(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::lt, a, b); }
inline Expr operator<=(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::le, a, b); }
inline Expr operator>(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::gt, a, b); }
inline Expr operator>=(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::ge, a, b); }
inline Expr operator-(Expr x) { return apply(Pointwise::neg, x); }
inline Expr operator~(Expr x) { return apply(Pointwise::bit_not, x); }

inline Expr abs(Expr x) { return apply(Pointwise::abs, x); }
inline Expr relu(Expr x) { return apply(Pointwise::relu, x); }
inline Expr floor(Expr x) { return apply(Pointwise::floor, x); }
inline Expr trunc(Expr x) { return apply(Pointwise::trunc, x); }
inline Expr round(Expr x) { return apply(Pointwise::round, x); }
inline Expr sqrt(Expr x) { return apply(Pointwise::sqrt, x); }
inline Expr rsqrt(Expr x) { return apply(Pointwise::rsqrt, x); }
inline Expr exp(Expr x) { return apply(Pointwise::exp, x); }
inline Expr expm1(Expr x) { return apply(Pointwise::expm1, x); }
inline Expr log(Expr x) { return apply(Pointwise::log, x); }
inline Expr log1p(Expr x) { return apply(Pointwise::log1p, x); }
inline Expr sin(Expr x) { return apply(Pointwise::sin, x); }
inline Expr cos(Expr x) { return apply(Pointwise::cos, x); }
inline Expr sinh(Expr x) { return apply(Pointwise::sinh, x); }
inline Expr cosh(Expr x) { return apply(Pointwise::cosh, x); }
inline Expr tanh(Expr x) { return apply(Pointwise::tanh, x); }
inline Expr erf(Expr x) { return apply(Pointwise::erf, x); }
inline Expr sigmoid(Expr x) { return apply(Pointwise::sigmoid, x); }
inline Expr isnan(Expr x) { return x != x; }
/// 0 at 0 and at NaN.
inline Expr sign(Expr x) { return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }
inline Expr pow(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::pow, a, b); }
inline Expr fmod(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::fmod, a, b); }
inline Expr copysign(const ExprOrNumber& a, const ExprOrNumber& b) {
  return apply(Pointwise::copysign, a, b);
}
inline Expr maximum(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::maximum, a, b); }
inline Expr minimum(const ExprOrNumber& a, const ExprOrNumber& b) { return apply(Pointwise::minimum, a, b); }

}  // namespace braze::detail
