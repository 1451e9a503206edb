#pragma once

#include "fuser/lower/simplify.h"
#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// A simpler value that equals the result of the primitive `node`, or an absent Expr if there is none.
/// New nodes go where the builder points, which is in front of `node`.
Expr rewrite(const Node& node, Builder& builder, const ConstantFolder& fold, const SimplifyOptions& options);

}  // namespace braze::detail
