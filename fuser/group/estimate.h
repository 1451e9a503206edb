#pragma once

#include <array>

#include "ir/graph/graph.h"

namespace braze::detail {

/// What it would take to compute a value from the nearest values that are in memory or are reductions.
struct Estimate {
  static constexpr size_t most_leaves = 8;

  int cost = 0;       ///< Shared work is counted once for each path, so this is an upper bound.
  double share = 0;   ///< The cost with shared work divided among its users, so shares can be added up.
  size_t leaves = 0;  ///< Up to most_leaves + 1, which stands for more.
  std::array<const SsaValue*, most_leaves> leaf{};
  const Node* reduction = nullptr;  ///< One of the reductions among the leaves.

  /// The bytes that computing `elements` of the value would read.
  int64_t bytes_read(int64_t elements) const;
};

/// The estimate for each tensor of a lowered graph.
ValueTable<Estimate> estimate(const Graph& graph);

/// The lengths beyond `longest_swept_row` of the rows along which exponentials are summed after another
/// reduction.
Shape long_softmax_rows(const Graph& graph, const ValueTable<Estimate>& estimates);

/// Marks the reductions across memory that end a computation, such as the gradient of a bias, and all that
/// follows from them. They are best run last: rows cannot be reduced in their kernels, so anywhere else they
/// would cut in two the row kernel that feeds them.
ValueTable<bool> closing_reductions(const Graph& graph);

}  // namespace braze::detail
