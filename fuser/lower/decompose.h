#pragma once

#include <memory>

#include "ir/graph/graph.h"

namespace braze::detail {

/// Rewrites a specialised graph in primitives. Views still alias, and every write is a Prim::copy.
std::unique_ptr<Graph> decompose(const Graph& specialised);

}  // namespace braze::detail
