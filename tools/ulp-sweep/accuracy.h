#pragma once

// Measures the CPU's inlined functions against the C library's in a wider type.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numbers>
#include <span>
#include <type_traits>

#include "codegen/schedule/kernel.h"
#include "runtime/exec/device.h"

namespace braze::detail::accuracy {

template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

template <class T>
struct Function {
  Pointwise op;
  Wider<T> (*exact)(Wider<T>);
  T lowest, highest;  ///< Of its results.
  double bound;       ///< The error that it promises, in ULP.
};

template <class T>
std::span<const Function<T>> functions() {
  using W = Wider<T>;
  constexpr T inf = std::numeric_limits<T>::infinity(), pi = std::numbers::pi_v<T>;
  static constexpr Function<T> table[] = {
      {Pointwise::exp, [](W x) { return std::exp(x); }, 0, inf, 4},
      {Pointwise::exp2, [](W x) { return std::exp2(x); }, 0, inf, 4},
      {Pointwise::expm1, [](W x) { return std::expm1(x); }, -1, inf, 4},
      {Pointwise::log, [](W x) { return std::log(x); }, -inf, inf, 4},
      {Pointwise::log2, [](W x) { return std::log2(x); }, -inf, inf, 4},
      {Pointwise::log10, [](W x) { return std::log10(x); }, -inf, inf, 4},
      {Pointwise::log1p, [](W x) { return std::log1p(x); }, -inf, inf, 4},
      {Pointwise::tanh, [](W x) { return std::tanh(x); }, -1, 1, 4},
      {Pointwise::sigmoid, [](W x) { return 1 / (1 + std::exp(-x)); }, 0, 1, 4},
      {Pointwise::erf, [](W x) { return std::erf(x); }, -1, 1, 4},
      {Pointwise::erfc, [](W x) { return std::erfc(x); }, 0, 2, 6},
      {Pointwise::sin, [](W x) { return std::sin(x); }, -1, 1, 4},
      {Pointwise::cos, [](W x) { return std::cos(x); }, -1, 1, 4},
      {Pointwise::tan, [](W x) { return std::tan(x); }, -inf, inf, 6},
      {Pointwise::asin, [](W x) { return std::asin(x); }, -pi / 2, pi / 2, 4},
      {Pointwise::acos, [](W x) { return std::acos(x); }, 0, pi, 4},
      {Pointwise::atan, [](W x) { return std::atan(x); }, -pi / 2, pi / 2, 4},
      {Pointwise::sinh, [](W x) { return std::sinh(x); }, -inf, inf, 4},
      {Pointwise::cosh, [](W x) { return std::cosh(x); }, 1, inf, 4},
      {Pointwise::asinh, [](W x) { return std::asinh(x); }, -inf, inf, 4},
      {Pointwise::acosh, [](W x) { return std::acosh(x); }, 0, inf, 4},
      {Pointwise::atanh, [](W x) { return std::atanh(x); }, -inf, inf, 4},

  };
  return table;
}

/// `op` from one contiguous buffer of `count` elements to another.
template <class T>
Kernel kernel_of(Pointwise op, int64_t count) {
  constexpr DType dtype = std::is_same_v<T, float> ? DType::f32 : DType::f64;
  Kernel kernel;
  kernel.name = row(op).stem();
  kernel.sizes = {count};
  kernel.outer = 1;
  kernel.buffers = {{dtype, sizeof(T), true, false, "x"}, {dtype, sizeof(T), false, true, "y"}};
  kernel.body = {{.code = Code::load, .dtype = dtype, .slot = 0, .at = {0, {1}}},
                 {.code = Code::apply, .dtype = dtype, .op = op, .operands = {0}},
                 {.code = Code::store, .dtype = dtype, .operands = {1}, .slot = 1, .at = {0, {1}}}};
  return kernel;
}

inline constexpr double wrong = std::numeric_limits<double>::infinity();

/// In ULP of `exact`. Infinite for a wrong sign, and for a NaN or an infinity that is missing or unwanted.
template <class T>
double ulp_distance(Wider<T> exact, T result) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(result)) return std::isnan(exact) == std::isnan(result) ? 0 : wrong;
  if (std::signbit(result) != std::signbit(exact)) return wrong;
  if (std::isinf(static_cast<T>(exact))) return std::isinf(result) ? 0 : wrong;
  const int exponent = std::ilogb(std::max<Wider<T>>(std::abs(exact), Limits::min()));
  return static_cast<double>(std::ldexp(std::abs(result - exact), Limits::digits - 1 - exponent));
}

/// The same at `x`, but also infinite if `result` is out of range, or is not the nearest value where x is
/// zero or infinite.
template <class T>
double ulp_error(const Function<T>& function, T x, T result) {
  const Wider<T> exact = function.exact(x);
  if (result < function.lowest || result > function.highest) return wrong;
  if ((x == 0 || std::isinf(x)) && !std::isnan(exact) && result != static_cast<T>(exact)) return wrong;
  return ulp_distance(exact, result);
}

template <class T>
struct Worst {
  double error = 0;
  T x = 0;

  /// Takes in the results of `launcher`, compiled from kernel_of, on `inputs`.
  void measure(const Function<T>& function, Launcher& launcher, std::vector<T>& inputs) {
    std::vector<T> results(inputs.size());
    void* buffers[] = {inputs.data(), results.data()};
    launcher.launch(buffers, {});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double found = ulp_error(function, inputs[i], results[i]);
      if (found > error) *this = {found, inputs[i]};
    }
  }
};

}  // namespace braze::detail::accuracy
