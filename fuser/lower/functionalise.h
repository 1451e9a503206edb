#pragma once

#include <memory>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

struct Functional {
  /// Pure primitives, then an epilogue: the views that are returned, and a Prim::copy for each part of an
  /// input that was written. Outputs share memory with inputs and each other exactly as they did.
  std::unique_ptr<Graph> graph;
  /// The epilogue's first node, in front of which more pure nodes may go.
  Node* epilogue = nullptr;
  /// For each output, its value as a pure function of the inputs.
  std::vector<SsaValue*> values;
  /// The positions of the inputs that are written to.
  std::vector<int> written;
  std::vector<int> guarded;  ///< The positions of those that a guard wants to overlap no other.

  /// A write through a detach gives that view a gradient, which taking the view again does not bring back.
  struct Reattached {
    SsaValue* view;   ///< In the epilogue, above an output.
    SsaValue* value;  ///< The same elements as a pure function of the inputs, with their gradient.
  };
  std::vector<Reattached> reattached;
};

/// Turns the writes of a decomposed graph into new values, on the assumption that inputs do not overlap.
/// Throws NeedsExecutor for a write to memory that an expanded tensor shows more than once, and for
/// a guard against the overlap of two views of one tensor.
Functional functionalise(const Graph& decomposed);

}  // namespace braze::detail
