#pragma once

// Grouping decides which kernel computes each value.
//
// Take `y = exp(x - amax(x, 1))`. The graph is swept once, from its end. `y` is a result, so it must be
// stored: a new Group gets a loop for each of its dimensions, and *wants* `y` at the index (i, j). That is an
// Instance. When the sweep reaches a node, all groups that want its value are known, and each instance is
// resolved:
//
//   - It is *computed*, and the group then wants the node's operands. `exp` and `sub` want theirs at (i, j),
//   or at
//     (i, 0) where they broadcast. A view only changes the index (space.h). `amax` makes j the inner axis.
//   - Or it is *loaded*. The value must then be in memory: an input such as `x` is, and any other is stored
//   by the
//     earliest group that uses it, by a group that has loops of its sizes already, or by a new group.
//
// A value is loaded where a group cannot compute it (a reduction along other axes, a library call), or should
// not (policy.h: the work would be repeated too often, or the kernel is full). New groups run before all old
// ones, and a group only stores for later ones, so no cycle can arise. build_step then writes each group
// out as a Nest.

#include <unordered_set>

#include "fuser/group/fuse.h"
#include "fuser/group/group.h"
#include "fuser/group/overwrites.h"

namespace braze::detail {

/// Decides where each value of a prepared graph is computed.
/// The `staged` write-backs go through a temporary, in launches of their own at the very end.
Fusion group_primitives(Graph& graph, const FuseOptions& options,
                        const std::unordered_set<const Node*>& staged, const Overwrites& overwrites);

/// Writes a finished group out as a nest: once for each value of its unrolled axes, with equal
/// instructions merged and masks that are always true or false folded away.
Step build_step(const Group& group);

}  // namespace braze::detail
