#pragma once

#include <string>
#include <vector>

#include "fuser/lower/nesting.h"
#include "ir/graph/assumptions.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// What the caller of a compiled graph has to know. Positions count the flattened arguments.
struct Interface {
  Assumptions assumptions;
  Nesting nesting;           ///< Of the results.
  std::vector<int> written;  ///< The arguments that a call writes to.
  /// Where to take the graph apart for arguments that overlap as `assumptions` do not allow.
  const Node* first_write = nullptr;
  /// The program only computes a number that the graph reads from a tensor. With that as one more argument,
  /// the call finds its next program.
  bool is_question = false;
  std::string facts;  ///< As Specialised has them, for a piece of a graph in which gradients matter.
  /// With two phases: how many of the last outputs go to the backward phase, and for each flattened result
  /// the type of its cotangent, which is None if it has none.
  size_t saved = 0;
  std::vector<Type> cotangents;
};

}  // namespace braze::detail
