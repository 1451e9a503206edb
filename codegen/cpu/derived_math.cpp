// The functions of math.h that are built from its others.

#include <limits>
#include <numbers>

#include "codegen/cpu/math.h"

namespace braze::detail::cpu::math {
namespace {

using std::numbers::pi;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// (atan(t) - t) / t^3 in powers of t^2, for t from 0 to 1, from tools/ulp-sweep/fit.py.
constexpr double atan_fit[] = {-0.33333153,  0.19993769,  -0.14211024, 0.10665893,
                               -0.075519934, 0.043209426, -0.01636652, 0.0029203598};

// In f64, plain formulas neither overflow nor lose digits that an f32 has.
Reg wide(const Reg& x) { return convert("fpext", x, Element::f64); }
Reg narrow(const Reg& x) { return convert("fptrunc", x, Element::f32); }

Reg sqrt(const Reg& x) { return intrinsic("sqrt", {x}); }
Reg is_whole(const Reg& x) { return intrinsic("floor", {x}) == x; }

/// atan(t), or pi/2 minus that where `steep`, for t from 0 to 1.
Reg angle(const Reg& t, const Reg& steep) {
  const Reg square = t * t, flat = fma(t * square, polynomial(square, atan_fit), t);
  return select(steep, pi / 2 - flat, flat);
}

Reg other_leg(const Reg& x) { return sqrt((1 - x) * (1 + x)); }

}  // namespace

Reg tan(const Reg& x) {
  const Reg sine = sin(x);
  return sine / cos(x);
}

Reg atan(const Reg& x) {
  const Reg a = abs(x), steep = a > 1;
  return copysign(angle(select(steep, 1 / a, a), steep), x);
}

Reg atan2(const Reg& y, const Reg& x) {
  const Reg rise = abs(y), run = abs(x), steep = rise > run;
  const Reg low = select(steep, run, rise), high = select(steep, rise, run);
  // Two zeros lie along the x axis, and two infinities on the diagonal.
  const Reg first_quadrant =
      angle(select(low == high, convert("uitofp", low > 0, Element::f32), low / high), steep);
  const Reg leftward = convert("bitcast", x, Element::i32) < 0;
  return copysign(select(leftward, pi - first_quadrant, first_quadrant), y);
}

Reg asin(const Reg& x) { return atan2(x, other_leg(x)); }
Reg acos(const Reg& x) { return atan2(other_leg(x), x); }

Reg sinh(const Reg& x) {
  const Reg t = expm1(wide(at_most(abs(x), 100)));
  return copysign(narrow((t + t / (t + 1)) * 0.5), x);
}

Reg cosh(const Reg& x) {
  const Reg half = exp(wide(abs(x))) * 0.5;
  return narrow(half + 0.25 / half);
}

Reg asinh(const Reg& x) {
  const Reg a = wide(abs(x)), square = a * a;
  return select(abs(x) < infinity, copysign(narrow(log1p(a + square / (1 + sqrt(1 + square)))), x), x);
}

Reg acosh(const Reg& x) {
  const Reg a = wide(x);
  return select(x < 1, not_a_number, narrow(log(a + sqrt(fma(a, a, -1)))));
}

Reg atanh(const Reg& x) {
  const Reg a = abs(x);
  return copysign(log1p((a + a) / (1 - a)) * 0.5, x);
}

Reg hypot(const Reg& x, const Reg& y) {
  const Reg a = wide(x), b = wide(y);
  return select((abs(x) == infinity) | (abs(y) == infinity), infinity, narrow(sqrt(fma(a, a, b * b))));
}

Reg pow(const Reg& x, const Reg& y) {
  const Reg a = abs(x), magnitude = narrow(exp(log(wide(a)) * wide(y)));
  const Reg whole = is_whole(y), odd = whole & ~is_whole(y * 0.5);
  const Reg signed_power = select(odd, copysign(magnitude, x), magnitude);
  const Reg result = select((x < 0) & (a < infinity) & ~whole, not_a_number, signed_power);
  return select((y == 0) | (x == 1) | ((a == 1) & (abs(y) == infinity)), 1, result);
}

}  // namespace braze::detail::cpu::math
