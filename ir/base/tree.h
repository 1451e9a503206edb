#pragma once

#include "ir/base/error.h"
#include "ir/base/limits.h"

// Arguments and results are trees: lists and tuples around leaves. Whatever flattens one does it here, so all
// agree on the order, and on the positions that the leaves get.

namespace braze::detail {

/// A list can be appended to itself, and would then be walked for ever.
inline void check_depth(int depth) {
  if (depth > limits::text_nesting)
    fail("lists and tuples are nested more than {} deep", limits::text_nesting);
}

/// Calls `visit` on everything in `trees`, depth first. It gives a pointer to the items of a list or a tuple,
/// which are visited next, and null for a leaf.
template <class Trees, class Visit>
[[gnu::always_inline]] inline void walk_trees(const Trees& trees, const Visit& visit, int depth = 0) {
  // Only the way down is a call, so that flat arguments cost a plain loop.
  const auto descend = [&](const auto& items)
                           __attribute__((noinline)) { walk_trees(items, visit, depth + 1); };
  check_depth(depth);
  for (const auto& tree : trees)
    if (const auto* items = visit(tree)) descend(*items);
}

}  // namespace braze::detail
