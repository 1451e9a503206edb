#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "autodiff/forward.h"
#include "autodiff/reverse.h"
#include "ir/base/philox.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "runtime/exec/random.h"
#include "runtime/exec/tensor.h"
#include "runtime/reference/evaluator.h"
#include "tests/support/catch.h"

namespace braze::detail::test {

using Values = std::vector<double>;
using Exprs = std::vector<Expr>;
using Data = std::vector<Datum>;
/// Builds a graph's outputs from its inputs.
using Formula = std::function<Exprs(Builder&, const Exprs&)>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

inline Tensor tensor(const Shape& sizes, const Values& values, DType dtype = DType::f64) {
  HostTensor host(dtype, sizes);
  for (size_t i = 0; i < values.size(); ++i) host.set(i, Scalar(values[i]).to(dtype));
  return Tensor::from_host(host);
}

inline Tensor vector_of(const Values& values, DType dtype = DType::f64) {
  return tensor({std::ssize(values)}, values, dtype);
}

/// Evenly spread between the bounds, and the same for the same `seed`.
inline Tensor noise(const Shape& sizes, int seed, double low = -1, double high = 1,
                    DType dtype = DType::f64) {
  Values values(numel(sizes));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = low + (high - low) * std::ldexp(static_cast<uint32_t>(philox_bits(seed, i)), -32);
  return tensor(sizes, values, dtype);
}

inline Values values_of(const Datum& datum) {
  const HostTensor host = Tensor(datum).to_host();
  Values values(host.type().numel());
  for (size_t i = 0; i < values.size(); ++i) values[i] = host.get(i).to_double();
  return values;
}

/// NaN and infinities must match exactly.
inline void check_close(const Values& got, const Values& want, double tolerance = 1e-12) {
  const auto close = [&](double a, double b) {
    return std::isfinite(b) ? std::abs(a - b) <= tolerance * (1 + std::abs(b))
                            : a == b || (std::isnan(a) && std::isnan(b));
  };
  CAPTURE(got, want);
  CHECK(std::equal(got.begin(), got.end(), want.begin(), want.end(), close));
}

inline std::unique_ptr<Graph> build(const Formula& formula, const Data& arguments) {
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  Exprs inputs;
  for (const Datum& argument : arguments) inputs.push_back(builder.input(argument.type()));
  for (const Expr& output : formula(builder, inputs)) graph->add_output(output.value());
  return graph;
}

/// Every run draws the same random numbers.
inline Data run(const Graph& graph, const Data& arguments) {
  set_seed(1);
  return interpret(graph, arguments).results;
}

inline Data run(const Formula& formula, const Data& arguments) {
  return run(*build(formula, arguments), arguments);
}

inline Exprs or_zeros(Exprs derivatives, const Exprs& like) {
  for (size_t i = 0; i < like.size(); ++i)
    if (!derivatives[i]) derivatives[i] = zeros_like(like[i]);
  return derivatives;
}

/// From `count` inputs and then a cotangent for each output, to a gradient for each input.
inline Formula reverse_of(const Formula& formula, size_t count) {
  return [=](Builder& builder, const Exprs& all) {
    const Exprs inputs(all.begin(), all.begin() + count);
    return or_zeros(gradients(builder, formula(builder, inputs), {all.begin() + count, all.end()}, inputs),
                    inputs);
  };
}

/// From the inputs and then a direction for each, to a tangent for each output.
inline Formula forward_of(const Formula& formula) {
  return [=](Builder& builder, const Exprs& all) {
    const auto middle = all.begin() + std::ssize(all) / 2;
    const Exprs inputs(all.begin(), middle), outputs = formula(builder, inputs);
    return or_zeros(tangents(builder, outputs, inputs, {middle, all.end()}), outputs);
  };
}

inline Data joined(Data first, const Data& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline int count_nodes(const Graph& graph, const std::function<bool(const Node&)>& matches) {
  return static_cast<int>(std::count_if(graph.nodes().begin(), graph.nodes().end(), matches));
}

inline int count_nodes(const Graph& graph, Prim prim) {
  return count_nodes(graph, [&](const Node& node) { return node.prim == prim; });
}

inline int count_nodes(const Graph& graph, Pointwise op) {
  return count_nodes(graph, [&](const Node& node) { return node.is(op); });
}

}  // namespace braze::detail::test
