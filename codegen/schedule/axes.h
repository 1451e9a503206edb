#pragma once

#include "fuser/group/nest.h"

namespace braze::detail {

/// Gives the nest the axes `order`, of which `outer` are outer. Axes that are left out must have size 1.
void reorder_axes(Nest& nest, const Shape& order, int outer);

/// Puts the outer axes, and the inner ones, in the order in which the largest accesses lie in memory, and
/// merges neighbours that every access steps through evenly. Leaves at least one outer axis.
/// Returns whether the axis that is innermost in memory is an inner one.
bool arrange_axes(Nest& nest);

}  // namespace braze::detail
