#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// Appends the Jacobian-vector product to the builder's graph, which is lowered and free of writes. Gives
/// the derivative of each of `outputs` when `wrt` move along `directions`, or an absent Expr where it is
/// zero. An absent direction is zero. The result can be differentiated again, in either mode.
/// `first` is as for gradients().
std::vector<Expr> tangents(Builder& builder, const std::vector<Expr>& outputs, const std::vector<Expr>& wrt,
                           const std::vector<Expr>& directions, Node* first = nullptr);

}  // namespace braze::detail
