#pragma once

#include "ir/ops/verifier.h"
#include "tests/autodiff/support.h"

// Checks reverse mode, forward mode and the evaluator's tape against central differences in float64.

namespace braze::detail::test {

inline bool is_real(const Datum& x) { return is_floating(Tensor(x).dtype()); }

/// Noise of each tensor's dtype and sizes.
inline Data noise_like(const Data& tensors, int seed, double size = 1) {
  Data result;
  for (const Datum& x : tensors)
    result.push_back(noise(Tensor(x).sizes(), seed++, -size, size, Tensor(x).dtype()));
  return result;
}

/// A copy of each of `tensors`, moved by `step` times its direction.
inline Data moved(const Data& tensors, const Data& directions, double step) {
  Data result;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Values values = values_of(tensors[i]);
    const Values direction = values_of(directions[i]);
    for (size_t k = 0; k < values.size(); ++k) values[k] += step * direction[k];
    result.push_back(tensor(Tensor(tensors[i]).sizes(), values, Tensor(tensors[i]).dtype()));
  }
  return result;
}

inline double dot(const Values& a, const Values& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b.at(i);
  return sum;
}

/// Checks every derivative up to `order`. Only the tape can differentiate a formula that writes.
inline void check_derivatives(const Formula& formula, const Data& arguments, int order = 2) {
  constexpr double step = 1e-6, tolerance = 1e-6;
  INFO("orders left: " << order);
  const auto graph = build(formula, arguments);
  const bool writes = count_nodes(*graph, Prim::copy) > 0;
  const Data still = noise_like(arguments, 0, 0);
  const Data cotangents = noise_like(run(*graph, moved(arguments, still, 0)), 1000 * order);
  std::vector<int> wrt;
  for (int i = 0; i < std::ssize(arguments); ++i)
    if (is_real(arguments[i])) wrt.push_back(i);

  set_seed(1);
  const Data taped = interpret_with_gradients(*graph, moved(arguments, still, 0), wrt, cotangents).gradients;
  const Formula backward = reverse_of(formula, arguments.size());
  std::unique_ptr<Graph> forward;
  if (!writes) {
    const auto reverse = build(backward, joined(arguments, cotangents));
    forward = build(forward_of(formula), joined(arguments, still));
    verify(*reverse);
    verify(*forward);
    const Data symbolic = run(*reverse, joined(arguments, cotangents));
    for (size_t k = 0; k < wrt.size(); ++k) {
      CHECK(Tensor(symbolic[wrt[k]]).sizes() == Tensor(arguments[wrt[k]]).sizes());
      check_close(values_of(symbolic[wrt[k]]), values_of(taped[k]), 1e-9);
    }
  }

  for (size_t k = 0; k < wrt.size(); ++k) {
    INFO("along argument " << wrt[k]);
    Data directions = still;
    directions[wrt[k]] = noise(Tensor(arguments[wrt[k]]).sizes(), 500 + wrt[k], 0.5, 1);
    const Data above = run(*graph, moved(arguments, directions, step));
    const Data below = run(*graph, moved(arguments, directions, -step));
    const Data pushed = writes ? Data() : run(*forward, joined(arguments, directions));
    double weighted = 0;
    for (size_t i = 0; i < above.size(); ++i) {
      if (!is_real(above[i])) continue;
      Values slope = values_of(above[i]);
      const Values low = values_of(below[i]);
      for (size_t e = 0; e < slope.size(); ++e) slope[e] = (slope[e] - low[e]) / (2 * step);
      weighted += dot(slope, values_of(cotangents[i]));
      if (!writes) check_close(values_of(pushed[i]), slope, tolerance);
    }
    REQUIRE(std::isfinite(weighted));
    check_close({dot(values_of(taped[k]), values_of(directions[wrt[k]]))}, {weighted}, tolerance);
  }
  if (order > 1 && !writes) check_derivatives(backward, joined(arguments, cotangents), order - 1);
}

}  // namespace braze::detail::test
