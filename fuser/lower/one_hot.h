#pragma once

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// For a sum along a dimension of `where(position == index, value, 0)`, where neither the index nor the value
/// changes along it: the same without a sum. The gradient of a loss with class labels has one.
/// Gives an absent Expr for any other reduction.
Expr sum_of_one_hot(const Node& reduction, Builder& builder);

}  // namespace braze::detail
