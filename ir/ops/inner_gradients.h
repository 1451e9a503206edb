#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"

// Gradients that a graph takes of its own values, with torch.autograd.grad. The op table only declares them:
// they depend on how their arguments were computed, so the compiler and the evaluator each run them.

namespace braze::detail {

namespace kinds {
/// `torch.autograd.grad`, which gives a list.
inline constexpr std::string_view autograd = "aten::grad";
/// What that is specialised to: `(input, outputs..., cotangents...)` gives one differentiable tensor.
inline constexpr std::string_view gradient = "braze::gradient";
inline constexpr std::string_view requires_grad = "aten::requires_grad_";
/// States whether a model's member was saved with a gradient. Unlike `requires_grad_(False)`, it stops none.
inline constexpr std::string_view saved_requires_grad = "braze::saved_requires_grad";
inline constexpr std::string_view asks_requires_grad = "prim::requires_grad";
}  // namespace kinds

inline bool is_gradient(const Node& node) {
  return node.kind == kinds::autograd || node.kind == kinds::gradient;
}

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

  /// A gradient is laid out as its input is, which is what most of PyTorch's formulas give.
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
