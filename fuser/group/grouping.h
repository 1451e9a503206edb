#pragma once

#include <deque>
#include <unordered_set>

#include "fuser/group/fuse.h"
#include "fuser/group/group.h"
#include "fuser/group/overwrites.h"

namespace braze::detail {

struct Grouping {
  struct Launch {
    const Node* product = nullptr;  ///< Or else the group.
    Group group;
  };
  std::deque<Launch> launches;  ///< The last to run comes first.
  std::vector<Boundary> boundaries;
};

/// Decides where each value of a prepared graph is computed, in one sweep from its end. A value is computed
/// inside the groups that want it if that wastes little. Otherwise it is stored, by a group that runs before
/// all its readers; new groups always run first, so no cycle can arise.
/// The `staged` write-backs go through a temporary, in launches of their own at the very end.
Grouping group_primitives(Graph& graph, const FuseOptions& options,
                          const std::unordered_set<const Node*>& staged, const Overwrites& overwrites);

}  // namespace braze::detail
