#pragma once

#include <algorithm>
#include <span>

#include "ir/graph/graph.h"

// A derivative that traced code takes stays one node, behind the ops that it differentiates, until the stage
// that differentiates writes it out. So those ops go through every stage once, however derivatives are
// nested.
//
//     %grad_x, ... = vjp(%x, ..., %y, ..., %cotangent_y, ...)
//     %tangent_y, ... = jvp(%y, ..., %x, ..., %tangent_x, ...)
//
// Each x is a view that was made for this node, through which those ops reach the tensor. It stands for the
// values that it had when it was made. A seed may be None, for zeros. No file can hold these kinds, which
// lack a `::`.

namespace braze::detail {

namespace kinds {
inline constexpr std::string_view vjp = "vjp", jvp = "jvp";
}

inline bool is_derivative(const Node& node) { return node.kind == kinds::vjp || node.kind == kinds::jvp; }

/// Whether `graph`, or one that it calls, has such a node.
inline bool has_derivative(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    const auto* called = node.attribute<std::shared_ptr<const Graph>>("Subgraph");
    return is_derivative(node) || (called && has_derivative(**called));
  });
}

/// The inputs of such a node, by their roles.
struct DerivativeInputs {
  explicit DerivativeInputs(const Node& node) {
    const std::span all(node.inputs());
    seeds = all.last((all.size() - node.output_count()) / 2);
    wrt = all.first(node.output_count());
    results = all.subspan(wrt.size(), seeds.size());
    if (node.kind == kinds::jvp) std::swap(wrt, results);
  }

  std::span<SsaValue* const> wrt, results, seeds;
};

/// The type of an output, given that of the input at the same position.
inline TensorType derivative_type(TensorType like) {
  if (!is_dense(like.sizes, like.strides)) like.strides = strides_like(like.sizes, {like.strides});
  return like;
}

}  // namespace braze::detail
