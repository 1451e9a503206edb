#pragma once

#include "ir/ops/alias_analysis.h"

namespace braze::detail::torch {

using detail::may_hold;

inline bool may_change(Kind kind, const SsaValue* start, size_t first_kept = SIZE_MAX) {
  return AliasAnalysis(start->block()->graph()).may_change(kind, start, first_kept);
}

/// Visits `node` and every node inside it.
template <class Visit>
void for_each_node(Node& node, const Visit& visit) {
  visit(node);
  for (const auto& block : node.blocks())
    for (Node& inner : block->nodes()) for_each_node(inner, visit);
}

}  // namespace braze::detail::torch
