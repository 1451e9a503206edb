#pragma once

#include "ir/graph/graph.h"

namespace braze::detail {

/// Checks scoping, use lists, the shape of If, Loop, constants and groups, and that each primitive is in
/// canonical form with the dtype and sizes that its operands imply. Throws a located Error.
void verify(const Graph& graph);

}  // namespace braze::detail
