#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/ops/builder/expr.h"

// Gradients that a graph takes of its own values, as a force field does with torch.autograd.grad.
//
// Such a gradient depends on how its arguments were computed, so it is no ordinary op, and the op table only
// declares it. For `forces = grad([energy], [positions])`:
//
// 1. Whoever follows the graph op by op, the specialiser or the reference evaluator, tells each op to a
//    GradientFlow (gradient_flow.h). At `aten::grad` that says which inputs are unused, and refuses what
//    PyTorch's answer would leave to chance.
// 2. The specialiser leaves one `braze::gradient` node for each input that is used.
// 3. Once functionalisation has removed the writes, expand_inner_gradients (autodiff/inner.h) replaces that
//    node by its backward pass. From then on it is primitives, to be fused and differentiated like any
//    others.
//
// The evaluator skips steps 2 and 3, and works back through its own record of the primitives that ran
// (runtime/reference/history.h).

namespace braze::detail {

namespace kinds {
/// `torch.autograd.grad`, which gives a list.
inline constexpr std::string_view autograd = "aten::grad";
/// What that is specialised to: `(input, outputs..., cotangents...)` gives one differentiable tensor.
inline constexpr std::string_view gradient = "braze::gradient";
inline constexpr std::string_view requires_grad = "aten::requires_grad_";
/// States whether a model's member was saved with a gradient. Unlike `requires_grad_(False)`, it stops none.
inline constexpr std::string_view saved_requires_grad = "braze::saved_requires_grad";
/// States that a member may hold what an earlier call computed, whose history PyTorch would still have.
inline constexpr std::string_view from_earlier_call = "braze::from_earlier_call";
inline constexpr std::string_view asks_requires_grad = "prim::requires_grad";
/// A Prim::detach that only stops reverse mode. Tangents pass it, as they pass `torch.no_grad()`.
inline constexpr std::string_view no_grad = "braze::no_grad";
/// A Prim::with_gradient whose surrogate only serves reverse mode: the tangent is that of the value. Memory
/// that is written under `torch.no_grad()` keeps its old gradient in this way.
inline constexpr std::string_view with_reverse_gradient = "braze::with_reverse_gradient";
/// Its argument, as a result of the graph that takes no cotangent: what a method leaves in its module.
inline constexpr std::string_view kept = "braze::kept";
}  // namespace kinds

inline bool is_gradient(const Node& node) {
  return node.kind == kinds::autograd || node.kind == kinds::gradient;
}

inline bool is_kept(const SsaValue& result) { return result.node() && result.node()->kind == kinds::kept; }

Expr with_reverse_gradient(Expr value, Expr surrogate);

/// Whether a node, or one inside it, is a gradient.
bool takes_gradients(const Node& node);
bool takes_gradients(const Block& block);
/// Whether a block has a gradient or a `requires_grad_`.
bool tracks_gradients(const Block& block);
/// Whether a block reads a tensor's `requires_grad`.
bool asks_about_gradients(const Block& block);

/// The arguments of either kind of gradient.
struct GradientCall {
  /// Throws an Error if they do not fit each other.
  GradientCall(const Node& node, std::span<const Datum> arguments);

  /// A gradient is laid out as its input is. GradientFlow refuses what would show that PyTorch's may not be.
  TensorType type_of_gradient(size_t input) const;
  /// The results of the node, from a gradient or None for each input.
  /// Throws an Error for a None that the call does not allow.
  Datum result(std::vector<Datum> gradients) const;

  std::vector<Datum> outputs, inputs;
  std::vector<Datum> cotangents;  ///< One for each output; None stands for 1.
  bool create_graph = true, allow_unused = false;
  bool is_single;  ///< A braze::gradient, which gives zeros for an input that is not used.
};

class Registry;
void add_inner_gradients(Registry& table);

}  // namespace braze::detail
