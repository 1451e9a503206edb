#pragma once

#include "fuser/group/fuse.h"
#include "fuser/group/group.h"

namespace braze::detail {

/// Writes a finished group out as a nest: once for each value of its unrolled axes, with equal
/// instructions merged and masks that are always true or false folded away.
Step build_step(const Group& group);

}  // namespace braze::detail
