#include "codegen/cpu/math.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

namespace braze::detail::cpu::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

// Polynomials for f32, lowest power first, from tools/ulp-sweep/fit.py.

/// (expm1(r) - r) / r^2, for |r| <= log(2) / 2.
constexpr double expm1_fit[] = {0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646};
/// (log1p(f) - f) / f^2, for 1 + f between sqrt(1/2) and sqrt(2).
constexpr double log1p_fit[] = {-0.4999999,  0.33333948, -0.25001782, 0.19962151,
                                -0.16570109, 0.14916925, -0.1430936,  0.087394305};
/// (sin(r) - r) / r^3 in powers of r^2, for |r| <= 1.58.
constexpr double sin_fit[] = {-0.1666666, 0.0083330665, -0.0001980944, 2.6051405e-06};
/// -log(erfc(a)) / a - 1, for a from 0 to 4.
constexpr double erf_fit[] = {0.12837917,   0.63661957,    0.102776304,   -0.019147823, -0.00016950339,
                              0.0016756736, -0.0006373604, 0.00011885992, -9.387731e-06};
/// (erfc(a) exp(a^2) (1 + 2a) - 1) / u in powers of 2u - 1, where u = a / (a + 2), for a from 0 to 10.1.
constexpr double erfc_fit[] = {0.5539568,   -0.7394845,  0.40742165,   -0.079314135, -0.029096669,
                               0.012986996, 0.004287003, -0.001667852, -0.0008054394};

/// As erf_fit, for f64 and a up to 6, from tools/ulp-sweep/fit_float64.py.
constexpr double erf_fit_f64[] = {
    0.12837916709551256,     0.6366197723675908,      0.10277260330128589,    -0.01912844699200042,
    -0.0002091948702491694,  0.00169620780599154,     -0.0005901331542172338, 2.590714688259224e-05,
    6.441349331106841e-05,   -2.9561954275361087e-05, 3.149108549627164e-06,  3.156890964506177e-06,
    -2.0590520964027597e-06, 5.864370491450967e-07,   -2.078201250979237e-08, -6.15947429913234e-08,
    3.3090278284685414e-08,  -1.0349470075933092e-08, 2.2673928960892986e-09, -3.6057167308689874e-10,
    4.113146621982127e-11,   -3.2062077805044324e-12, 1.5333476015094243e-13, -3.3976176510111467e-15};

// Taylor series for f64.

constexpr auto sin_series = [] {
  std::array<double, 10> terms{};
  double factorial = 1;
  for (int i = 0; i < terms.size(); ++i) terms[i] = 1 / (factorial *= -(2 * i + 2) * (2 * i + 3));
  return terms;
}();

constexpr auto expm1_series = [] {
  std::array<double, 12> terms{};
  double factorial = 1;
  for (int i = 0; i < terms.size(); ++i) terms[i] = 1 / (factorial *= i + 2);
  return terms;
}();
/// (2 atanh(s) - 2s) / s^3 in powers of s^2.
constexpr auto atanh_series = [] {
  std::array<double, 10> terms{};
  for (int i = 0; i < terms.size(); ++i) terms[i] = 2.0 / (2 * i + 3);
  return terms;
}();

struct Format {
  Element real, integer;
  int fraction_bits, bias;
  int64_t sqrt_half_bits;

  /// Adding this leaves a number rounded to an integer, in the lowest bits of the sum.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
};

Format format_of(const Reg& x) {
  constexpr double root = std::numbers::sqrt2 / 2;
  if (is_single(x))
    return {Element::f32, Element::i32, 23, 127, std::bit_cast<int32_t>(static_cast<float>(root))};
  return {Element::f64, Element::i64, 52, 1023, std::bit_cast<int64_t>(root)};
}

Reg bits(const Reg& x) { return convert("bitcast", x, format_of(x).integer); }
Reg from_bits(const Reg& x) {
  return convert("bitcast", x, x.type.element == Element::i32 ? Element::f32 : Element::f64);
}

/// `x` unchanged, but no part goes on before all have come this far. Short of registers, LLVM would finish a
/// polynomial for one part before it starts the next, and the processor does not look far enough ahead to
/// overlap them again.
Reg abreast(const Reg& x) {
  if (x.count() == 1 || x.writer->processor().isa != Isa::avx2 ||
      x.type.lanes * bits_of(x.type.element) != 256)
    return x;
  std::string types, outputs, inputs, operands;
  for (int part = 0; part < x.count(); ++part) {
    append_item(types, x.type.text());
    append_item(operands, x.part(part).typed());
    outputs += part == 0 ? "=x" : ",=x";
    inputs += fmt::format(",{}", part);
  }
  const Reg all = x.writer->pure(
      x.type, fmt::format(R"(call {{{}}} asm "", "{}{}"({}) readnone)", types, outputs, inputs, operands));
  return from_parts(x.count(), [&](int part) {
    return x.writer->pure(x.type, fmt::format("extractvalue {{{}}} {}, {}", types, all.parts[0], part));
  });
}

/// A constant in two parts, the first so short that its product with any exponent is exact.
struct Split {
  double high, low;
};

Split split(double constant, const Reg& like) {
  const int kept = is_single(like) ? 15 : 40;
  const double high = std::ldexp(std::floor(std::ldexp(constant, kept)), -kept);
  return {high, constant - high};
}

Split split_ln2(const Reg& like) {
  Split parts = split(ln2, like);
  parts.low += 2.3190468138462996e-17;  // The part of log(2) that a double cannot hold.
  return parts;
}

/// Whether one instruction multiplies `x` by any power of two.
bool scales_at_once(const Reg& x) {
  return x.writer->processor().isa == Isa::avx512 && x.type.lanes * bits_of(x.type.element) == 512;
}

/// An exponential as 2^n (1 + fraction).
struct Exponential {
  Reg n, fraction;
  Reg counted;  ///< Its lowest bits are n plus the offset that was asked for.

  /// 2^(n + offset - bias), which must be a normal number.
  Reg power() const { return from_bits(bits(counted) << format_of(n).fraction_bits); }

  /// (1 + fraction) 2^n, or `factor` times that, which is at most 1. The offset must be twice the bias, and
  /// |n| no more than that; but n may be any lower where scales_at_once.
  Reg value(const Reg& factor = {}) const {
    Writer& w = *n.writer;
    const Format f = format_of(n);
    if (scales_at_once(n)) {
      const Reg x = factor ? fma(fraction, factor, factor) : fraction + 1;
      // Intel's processors take a slow path for a result that underflows, unless its lane is left out.
      const Reg is_kept = ~(n < -(f.bias + f.fraction_bits + 1)),
                zero = w.broadcast(w.constant(f.real, 0.0), n.type.lanes);
      const RegType mask{is_single(x) ? Element::i16 : Element::i8};
      const Reg current_rounding = w.constant(Element::i32, 4);
      const char* name =
          is_single(x) ? "llvm.x86.avx512.mask.scalef.ps.512" : "llvm.x86.avx512.mask.scalef.pd.512";
      return from_parts(x.count(), [&](int i) {
        const Reg kept = w.pure(mask, fmt::format("bitcast {} to {}", is_kept.part(i).typed(), mask.text()));
        return w.pure(x.type,
                      w.call(x.type.text(), name, {x.part(i), n.part(i), zero, kept, current_rounding}));
      });
    }
    // Two powers, each with half of n. Only the product with the second can leave the normal numbers.
    const Reg half = (bits(counted) << (f.fraction_bits - 1)) & (int64_t{-1} << f.fraction_bits);
    const Reg first = factor ? from_bits(half) * factor : from_bits(half);
    return fma(fraction, first, first) * from_bits(bits(power()) - half);
  }
};

/// expm1(k r) / k, for k a power of two.
Reg expm1_near_zero(const Reg& r, double k = 1) {
  std::vector<double> terms(expm1_series.begin(), expm1_series.end());
  if (is_single(r)) terms.assign(std::begin(expm1_fit), std::end(expm1_fit));
  for (size_t i = 0; i < terms.size(); ++i) terms[i] *= std::pow(k, i + 1);
  return fma(r * r, polynomial(r, terms), r);
}

/// exp(x + extra), where `extra` is small beside x. If x is below the range, only n means anything.
Exponential exponential(const Reg& x, int offset, const Reg& extra = {}) {
  const double rounder = format_of(x).rounder() + offset;
  const Reg counted = fma(extra ? x + extra : x, log2e, rounder), n = counted - rounder;
  const Split log2 = split_ln2(x);
  const Reg high = fma(n, -log2.high, x);
  return {n, expm1_near_zero(extra ? high + fma(n, -log2.low, extra) : fma(n, -log2.low, high)), counted};
}

/// Past this, in either direction, exp2 is 0 or infinite. At the lower end the powers of Exponential::value
/// are exactly 0, so the masked elements of a softmax are spared the processor's slow path for underflow.
int exponent_limit(const Reg& x) { return 2 * format_of(x).bias; }

Reg clamp(const Reg& x, double low, double high) { return at_most(at_least(x, low), high); }

/// expm1(k x) / k, for k a power of two and |k x| up to 80. The error grows with |x|, which does not matter
/// in functions that level off.
Reg rough_expm1(const Reg& x, double k = 1) {
  const Format f = format_of(x);
  const double rounder = f.rounder() + f.bias;
  const Reg counted = fma(x, k * log2e, rounder), n = counted - rounder;
  const Split log2 = split_ln2(x);
  const Reg r = x.writer->processor().has_fma() ? fma(n, -ln2 / k, x)
                                                : fma(n, -log2.low / k, fma(n, -log2.high / k, x));
  const Exponential e{n, expm1_near_zero(r, k), counted};
  return fma(e.fraction, e.power(), k == 1 ? e.power() - 1 : fma(e.power(), 1 / k, -1 / k));
}

Reg sign_bit(const Reg& x) { return bits(x) & (int64_t{-1} << (bits_of(x.type.element) - 1)); }

/// A positive, finite number as 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
struct Logarithm {
  Reg exponent, f;
  Reg rest;  ///< log(1 + f) - f.
};

Logarithm logarithm(const Reg& x, bool may_be_subnormal = true) {
  const Format format = format_of(x);
  const int shift = format.fraction_bits;
  Reg word = bits(x), tiny;
  if (may_be_subnormal) {
    tiny = x < std::ldexp(1.0, 1 - format.bias);
    word = bits(select(tiny, x * std::ldexp(1.0, shift), x));
  }
  const Reg whole = (word - format.sqrt_half_bits) >> shift;
  const Reg f = from_bits(word - (whole << shift)) - 1;
  Reg exponent = convert("sitofp", convert("trunc", whole, Element::i32), format.real);
  if (may_be_subnormal) exponent = select(tiny, exponent - shift, exponent);
  if (is_single(x)) return {exponent, f, f * f * polynomial(f, log1p_fit)};
  // log(1 + f) = 2 atanh(s), and 2s = f - s f.
  const Reg s = f / (f + 2), square = s * s;
  return {exponent, f, s * fma(square, polynomial(square, atanh_series), -f)};
}

Reg natural(const Logarithm& l) {
  const Split log2 = split_ln2(l.f);
  return fma(l.exponent, log2.high, l.f + fma(l.exponent, log2.low, l.rest));
}

/// `result` where x is positive and finite, and else what every logarithm of x is.
Reg with_log_limits(const Reg& x, const Reg& result) {
  const Reg nan = x.writer->constant(x.type.element, std::numeric_limits<double>::quiet_NaN());
  return select(x > 0, select(x < infinity, result, x), select(x == 0, -infinity, nan));
}

/// a - n pi, for whole or half n up to 2^15. In f64 it needs a fused multiply-add.
Reg minus_multiple_of_pi(const Reg& a, const Reg& n) {
  constexpr double pi = std::numbers::pi, beyond_double = 1.2246467991473532e-16,
                   beyond_two = -2.9947698097183397e-33;
  if (!is_single(a)) return fma(n, -beyond_two, fma(n, -beyond_double, fma(n, -pi, a)));
  constexpr double high = static_cast<float>(pi), middle = static_cast<float>(pi - high);
  constexpr double low = pi - high - middle + beyond_double;
  if (a.writer->processor().has_fma()) return fma(n, -low, fma(n, -middle, fma(n, -high, a)));
  const Reg wide = convert("fpext", n, Element::f64);
  return convert("fptrunc", convert("fpext", a, Element::f64) - wide * high - wide * (middle + low),
                 Element::f32);
}

Reg sin_or_cos(const Reg& x, bool cosine) {
  const char* name = cosine ? "cos" : "sin";
  if (!is_single(x) && !x.writer->processor().has_fma()) return libm(name, {x});
  // With k whole, sin(a) = (-1)^k sin(a - k pi) and cos(a) = (-1)^k sin(a - (k - 1/2) pi).
  const double rounder = format_of(x).rounder();
  const Reg a = abs(x);
  const Reg rounded =
      cosine ? fma(a, std::numbers::inv_pi, 0.5) + rounder : fma(a, std::numbers::inv_pi, rounder);
  const Reg k = rounded - rounder;
  const Reg r = minus_multiple_of_pi(a, cosine ? k - 0.5 : k), square = r * r;
  const Reg rest = is_single(x) ? polynomial(square, sin_fit) : polynomial(square, sin_series);
  const Reg sine = clamp(fma(r * square, rest, r), -1, 1);
  Reg sign = bits(rounded) << (bits_of(x.type.element) - 1);
  if (!cosine) sign = sign ^ sign_bit(x);
  const Reg result = from_bits(bits(sine) ^ sign);

  const Reg huge = a > 32768;
  return x.writer->choose(any(huge), [&] { return select(huge, libm(name, {x}), result); }, result);
}

}  // namespace

Reg fma(const Reg& a, const Reg& b, const Reg& c) {
  return (a ? a : b).writer->processor().has_fma() ? intrinsic("fma", {a, b, c}) : a * b + c;
}

// Two chains, of the odd and the even powers, are half as long as one. The lowest term, which decides the
// error, is still added last.
Reg polynomial(const Reg& x, std::span<const double> coefficients) {
  auto chain = [&](const Reg& base, size_t first, size_t step) {
    size_t i = first + (coefficients.size() - 1 - first) / step * step;
    Reg sum = coefficients[i];
    while (i > first) {
      sum = fma(sum, base, coefficients[i -= step]);
      if (i / step % 4 == 0) sum = abreast(sum);
    }
    return sum;
  };
  if (coefficients.size() < 8) return chain(x, 0, 1);
  const Reg square = x * x, odd = chain(square, 1, 2), even = chain(square, 2, 2);
  return fma(fma(even, x, odd), x, coefficients[0]);
}

Reg abs(const Reg& x) { return intrinsic("fabs", {x}); }
Reg copysign(const Reg& magnitude, const Reg& sign) { return intrinsic("copysign", {magnitude, sign}); }
Reg at_least(const Reg& x, const Reg& low) { return select(x < low, low, x); }
Reg at_most(const Reg& x, const Reg& high) { return select(high < x, high, x); }

Reg exp(const Reg& x) {
  const int limit = exponent_limit(x);
  const Reg not_low = scales_at_once(x) ? x : at_least(x, -limit * ln2);
  return exponential(at_most(not_low, limit * ln2), limit).value();
}

Reg exp2(const Reg& x) {
  const int limit = exponent_limit(x);
  const double rounder = format_of(x).rounder() + limit;
  const Reg bounded = clamp(x, -limit, limit);
  const Reg counted = bounded + rounder, n = counted - rounder;
  return Exponential{n, expm1_near_zero((bounded - n) * ln2), counted}.value();
}

Reg expm1(const Reg& x) {
  const Format f = format_of(x);
  // Half the result is computed, because 2^n overflows just before the result does.
  const Exponential e = exponential(clamp(x, -80, (f.bias + 1.25) * ln2), f.bias - 1);
  const Reg half = fma(e.fraction, e.power(), e.power() - 0.5);
  return select(abs(x) < std::ldexp(0.25, -f.fraction_bits), x, half + half);
}

Reg log(const Reg& x) { return with_log_limits(x, natural(logarithm(x))); }

Reg log2(const Reg& x) {
  const Logarithm l = logarithm(x);
  return with_log_limits(x, l.exponent + (l.f + fma(l.f, log2e - 1, l.rest * log2e)));
}

Reg log10(const Reg& x) {
  using std::numbers::log10e;
  const Logarithm l = logarithm(x);
  const Split log2 = split(ln2 * log10e, x);
  const Reg small = fma(l.f, log10e, fma(l.rest, log10e, l.exponent * log2.low));
  return with_log_limits(x, fma(l.exponent, log2.high, small));
}

Reg log1p(const Reg& x) {
  const Reg sum = x + 1;
  Logarithm l = logarithm(sum, false);
  l.rest = l.rest + (x - (sum - 1)) / sum;  // What rounding the sum lost.
  return select(sum == 1, x, with_log_limits(sum, natural(l)));
}

Reg tanh(const Reg& x) {
  const Reg t = rough_expm1(at_most(abs(x), 20), 2);
  return from_bits(bits(t / (t + 1)) | sign_bit(x));
}

Reg sigmoid(const Reg& x) {
  // Both sides of 1 / (1 + exp(-x)) are scaled down, or exp would overflow where the result is subnormal.
  const int shift = 60;
  const Reg one = x.writer->constant(x.type.element, std::ldexp(1.0, -shift));
  const Exponential e = exponential(clamp(-x, -40, is_single(x) ? 105 : 746), format_of(x).bias - shift);
  return one / fma(e.fraction, e.power(), e.power() + one);
}

Reg erf(const Reg& x) {
  const Reg a = at_most(abs(x), is_single(x) ? 4 : 6);
  const Reg excess = is_single(x) ? polynomial(a, erf_fit) : polynomial(a, erf_fit_f64);
  return copysign(rough_expm1(-fma(a, excess, a)), x);
}

Reg erfc(const Reg& x) {
  const Reg a = at_most(abs(x), 10.1), u = a / (a + 2);
  const Reg factor = fma(u, polynomial(fma(u, 2, -1), erfc_fit), 1) / fma(a, 2, 1);
  // The square of a's upper twelve bits is exact.
  const Reg upper = from_bits(bits(a) & -4096);
  const Reg tail = exponential(-upper * upper, exponent_limit(x), (upper - a) * (upper + a)).value(factor);
  return select(x < 0, 2 - tail, tail);
}

Reg sin(const Reg& x) { return sin_or_cos(x, false); }
Reg cos(const Reg& x) { return sin_or_cos(x, true); }

}  // namespace braze::detail::cpu::math
