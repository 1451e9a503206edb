#pragma once

#include "ir/graph/graph.h"

namespace braze::detail {

/// Checks that a primitive is in the canonical form that ir/graph/primitive.h defines, with the dtype and
/// sizes that its operands imply. Strides are not checked. Throws a located Error.
void verify_primitive(const Node& node);

}  // namespace braze::detail
