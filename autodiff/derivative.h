#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

namespace braze::detail {

enum class Mode : uint8_t { reverse, forward };

/// Appends the derivative of `results` by `wrt` to the builder's graph, which is lowered and free of writes.
/// In reverse mode there is a seed for each result, its cotangent, and this gives the gradient of each of
/// `wrt`. In forward mode there is one for each of `wrt`, its tangent, and this gives that of each result.
/// An absent seed is zero. No node before `first` makes one of `wrt`.
std::vector<Expr> differentiate(Builder& builder, Mode mode, const std::vector<Expr>& results,
                                const std::vector<Expr>& wrt, const std::vector<Expr>& seeds,
                                Node* first = nullptr);

/// Replaces the derivatives that a functionalised graph takes itself by primitives, first to last, so that a
/// later one can differentiate an earlier one. `specialised` is what the graph was lowered from.
void expand_derivatives(Graph& graph, const Graph& specialised);

}  // namespace braze::detail
