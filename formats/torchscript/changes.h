#pragma once

#include <cstdint>

#include "ir/graph/graph.h"

// What may happen to the values of a graph whose types are known only in part.

namespace braze::detail::torch {

/// Whether a value of `type` may be, or contain, one of `kind`.
bool may_hold(Kind kind, const Type& type);

/// Whether some node may change a list or a tensor, as `kind` says, that `start` is or holds, by way of
/// `start` or of what is made from it. The graph's outputs from `first_kept` on are kept for later calls,
/// which may change them too.
bool may_change(Kind kind, const SsaValue* start, size_t first_kept = SIZE_MAX);

/// Visits `node` and every node inside it.
template <class Visit>
void for_each_node(Node& node, const Visit& visit) {
  visit(node);
  for (const auto& block : node.blocks())
    for (Node& inner : block->nodes()) for_each_node(inner, visit);
}

}  // namespace braze::detail::torch
