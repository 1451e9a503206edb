#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"

namespace braze::detail {

struct Interpretation {
  std::vector<Datum> results;
  /// One for each entry of `wrt`: contiguous, with the argument's dtype and sizes.
  std::vector<Datum> gradients;
  /// For each of flatten(arguments), whether the graph wrote through it.
  std::vector<bool> written;
  int64_t ops = 0;         ///< Tensor ops that ran.
  int64_t peak_bytes = 0;  ///< The most memory that results of ops held at once.
};

/// Walks `graph` as it is written, op by op, on host tensors, with real views, writes and control flow.
Interpretation interpret(const Graph& graph, const std::vector<Datum>& arguments);

/// Walks `graph` as `interpret` does, and then backwards. `wrt` are positions in flatten(arguments), of
/// floating tensors. `cotangents` has an entry for each of flatten(results), or fewer: a tensor weights that
/// result, the number 0 leaves it out, and None or no entry stands for ones.
Interpretation interpret_with_gradients(const Graph& graph, const std::vector<Datum>& arguments,
                                        const std::vector<int>& wrt, const std::vector<Datum>& cotangents);

/// A pointwise primitive on one element of each operand; nothing if that would be a fault.
std::optional<Scalar> fold_pointwise(const Node& node, std::span<const Scalar> operands);

}  // namespace braze::detail
