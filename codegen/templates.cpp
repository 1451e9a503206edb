#include "codegen/templates.h"

#include "codegen/cpu/arithmetic.h"
#include "codegen/cpu/math.h"

namespace braze::detail {
namespace {

using In = Templates::In;

Templates for_all(Templates::Cpu cpu, std::string_view cuda) { return {cpu, cuda, cuda, cuda}; }

Templates libm_for_f64(Templates code) {
  code.calls_libm_for_f64 = true;
  return code;
}

}  // namespace

Templates templates(Pointwise op) {
  using enum Pointwise;
  namespace math = cpu::math;
  switch (op) {
    case neg: return {[](In a) { return -a; }, "-$<0>", "$T(0 - $U($<0>))"};
    case abs: return {cpu::magnitude, "fabs$f($<0>)", "$<0> > 0 ? $<0> : $T(0 - $U($<0>))"};
    case relu: return {cpu::rectify, "$<0> < 0 ? 0.$f : $<0>", "$<0> > 0 ? $<0> : $T(0)"};
    case floor: return {[](In a) { return cpu::intrinsic("floor", {a}); }, "floor$f($<0>)"};
    case ceil: return {[](In a) { return cpu::intrinsic("ceil", {a}); }, "ceil$f($<0>)"};
    case trunc: return {[](In a) { return cpu::intrinsic("trunc", {a}); }, "trunc$f($<0>)"};
    case round: return {[](In a) { return cpu::intrinsic("nearbyint", {a}); }, "rint$f($<0>)"};
    case sqrt: return {[](In a) { return cpu::intrinsic("sqrt", {a}); }, "sqrt$f($<0>)"};
    case rsqrt: return {[](In a) { return 1 / cpu::intrinsic("sqrt", {a}); }, "rsqrt$f($<0>)"};
    case exp: return {math::exp, "exp$f($<0>)"};
    case exp2: return {math::exp2, "exp2$f($<0>)"};
    case expm1: return {math::expm1, "expm1$f($<0>)"};
    case log: return {math::log, "log$f($<0>)"};
    case log2: return {math::log2, "log2$f($<0>)"};
    // In f64 only the C library is exact at powers of ten.
    case log10: return libm_for_f64({math::log10, "log10$f($<0>)"});
    case log1p: return {math::log1p, "log1p$f($<0>)"};
    case sin: return {math::sin, "sin$f($<0>)"};
    case cos: return {math::cos, "cos$f($<0>)"};
    case tan: return libm_for_f64({math::tan, "tan$f($<0>)"});
    case asin: return libm_for_f64({math::asin, "asin$f($<0>)"});
    case acos: return libm_for_f64({math::acos, "acos$f($<0>)"});
    case atan: return libm_for_f64({math::atan, "atan$f($<0>)"});
    case sinh: return libm_for_f64({math::sinh, "sinh$f($<0>)"});
    case cosh: return libm_for_f64({math::cosh, "cosh$f($<0>)"});
    case tanh: return {math::tanh, "tanh$f($<0>)"};
    case asinh: return libm_for_f64({math::asinh, "asinh$f($<0>)"});
    case acosh: return libm_for_f64({math::acosh, "acosh$f($<0>)"});
    case atanh: return libm_for_f64({math::atanh, "atanh$f($<0>)"});
    case erf: return {math::erf, "erf$f($<0>)"};
    case erfc: return libm_for_f64({math::erfc, "erfc$f($<0>)"});
    case sigmoid: return {math::sigmoid, "1.$f / (1.$f + exp$f(-$<0>))"};
    case bit_not: return {[](In a) { return ~a; }, "", "$T(~$<0>)", "!$<0>"};
    case add: return {[](In a, In b) { return a + b; }, "$<0> + $<1>", "$T($U($<0>) + $U($<1>))"};
    case sub: return {[](In a, In b) { return a - b; }, "$<0> - $<1>", "$T($U($<0>) - $U($<1>))"};
    case mul: return {[](In a, In b) { return a * b; }, "$<0> * $<1>", "$T($U($<0>) * $U($<1>))"};
    case div: return {[](In a, In b) { return a / b; }, "$<0> / $<1>"};
    case quotient: return {cpu::integer_quotient, "", "$T(int_quotient<$U>($<0>, $<1>))"};
    case fmod: return {cpu::truncated_remainder, "fmod$f($<0>, $<1>)", "int_remainder($<0>, $<1>)"};
    case pow: return libm_for_f64({cpu::power, "pow$f($<0>, $<1>)", "$T(int_power<$U>($<0>, $<1>))"});
    case atan2: return libm_for_f64({math::atan2, "atan2$f($<0>, $<1>)"});
    case hypot: return libm_for_f64({math::hypot, "hypot$f($<0>, $<1>)"});
    case copysign: return {math::copysign, "copysign$f($<0>, $<1>)"};
    case maximum: return {cpu::greatest, "greater($<0>, $<1>)", "$<0> > $<1> ? $<0> : $<1>"};
    case minimum: return {cpu::least, "lesser($<0>, $<1>)", "$<0> < $<1> ? $<0> : $<1>"};
    case bit_and: return {[](In a, In b) { return a & b; }, "", "$T($<0> & $<1>)", "$<0> && $<1>"};
    case bit_or: return {[](In a, In b) { return a | b; }, "", "$T($<0> | $<1>)", "$<0> || $<1>"};
    case bit_xor: return {[](In a, In b) { return a ^ b; }, "", "$T($<0> ^ $<1>)", "$<0> != $<1>"};
    case philox: return {cpu::philox, "", "$T(philox($<0>, $<1>))"};
    case eq: return for_all([](In a, In b) { return a == b; }, "$<0> == $<1>");
    case ne: return for_all([](In a, In b) { return a != b; }, "$<0> != $<1>");
    case lt: return for_all(cpu::less, "$<0> < $<1>");
    case le: return for_all(cpu::less_or_equal, "$<0> <= $<1>");
    case gt: return for_all([](In a, In b, DType t) { return cpu::less(b, a, t); }, "$<0> > $<1>");
    case ge: return for_all([](In a, In b, DType t) { return cpu::less_or_equal(b, a, t); }, "$<0> >= $<1>");
    case where: return for_all([](In c, In a, In b) { return select(c, a, b); }, "$<0> ? $<1> : $<2>");
    case cast:
    case custom:
    case check: break;
  }
  return {};
}

}  // namespace braze::detail
