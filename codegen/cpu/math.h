#pragma once

#include <limits>
#include <span>

#include "codegen/cpu/writer.h"

/// Elementary functions of f32 and f64 registers, written out in line. Every step is an IEEE operation, so
/// a scalar and a vector give the same bits.
namespace braze::detail::cpu::math {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline bool is_single(const Reg& x) { return x.type.element == Element::f32; }

/// Rounds once where the processor can, and else twice.
Reg fma(const Reg& a, const Reg& b, const Reg& c);
/// Lowest power first.
Reg polynomial(const Reg& x, std::span<const double> coefficients);

Reg abs(const Reg& x);
Reg copysign(const Reg& magnitude, const Reg& sign);
/// Bounds that keep a NaN in `x`.
Reg at_least(const Reg& x, const Reg& low);
Reg at_most(const Reg& x, const Reg& high);

Reg exp(const Reg& x);
Reg exp2(const Reg& x);
Reg expm1(const Reg& x);
Reg log(const Reg& x);
Reg log2(const Reg& x);

Reg log1p(const Reg& x);
Reg tanh(const Reg& x);
Reg sigmoid(const Reg& x);
Reg erf(const Reg& x);
Reg sin(const Reg& x);
Reg cos(const Reg& x);

// For f32 alone.
Reg log10(const Reg& x);
Reg erfc(const Reg& x);
Reg tan(const Reg& x);
Reg asin(const Reg& x);
Reg acos(const Reg& x);
Reg atan(const Reg& x);
Reg sinh(const Reg& x);
Reg cosh(const Reg& x);
Reg asinh(const Reg& x);
Reg acosh(const Reg& x);
Reg atanh(const Reg& x);
Reg atan2(const Reg& y, const Reg& x);
Reg hypot(const Reg& x, const Reg& y);
Reg pow(const Reg& x, const Reg& y);

/// Calls a function of the C library on each lane. `name` is that of its double version.
Reg libm(std::string_view name, const Regs& operands);
/// Pointwise::custom: calls the HostCall whose address is the first operand, on each lane of the others.
Reg call_host(const Regs& operands);

}  // namespace braze::detail::cpu::math
