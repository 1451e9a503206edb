#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

// A gradient that the user wrote:
//
//     %y = braze::with_gradient(%value, %operand, ..., %backward)
//
// is `value`, which gets the cotangent as usual. `backward` is a constant whose Subgraph is a lowered
// graph that takes the operands, the result and its cotangent, and gives each operand's gradient or None.

namespace braze::detail {

/// Whether a Prim::with_gradient has this form, rather than a surrogate.
inline bool has_backward(const Node& node) { return node.inputs().size() > 2; }

/// As pull_back, for such a node.
std::vector<Expr> apply_backward(const Node& node, const std::vector<Expr>& operands, Expr result, Expr grad);

}  // namespace braze::detail
