#pragma once

#include <memory>

#include "fuser/group/fuse.h"

namespace braze::detail {

/// The fused graph for people to read or save: each group is a prim::FusionGroup with its subgraph. It runs
/// like `graph`, which `fusion` was made from.
std::unique_ptr<Graph> outline_groups(const Graph& graph, const Fusion& fusion);

}  // namespace braze::detail
