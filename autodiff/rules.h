#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// The vector-Jacobian product of one primitive other than `copy`. `node` may belong to any graph and is
/// read only for its kind and constant arguments; `operands`, `result` and `grad` belong to the graph under
/// construction. Gives a gradient of the operand's own dtype and sizes for each operand that is `wanted`;
/// an absent Expr is zero.
std::vector<Expr> pull_back(const Node& node, const std::vector<Expr>& operands, Expr result, Expr grad,
                            const std::vector<bool>& wanted);

}  // namespace braze::detail
