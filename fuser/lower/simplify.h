#pragma once

#include "fuser/lower/constant_folder.h"
#include "ir/graph/graph.h"

namespace braze::detail {

struct SimplifyOptions {
  /// Keeps detach and with_gradient, for a graph that may be differentiated later.
  bool keep_gradient_marks = false;
  /// Drops the rounding to half between two float ops. This alone changes results.
  bool keep_float = false;
};

/// Merges equal values, folds constants, applies rewrites that are exact under IEEE 754 and drops dead
/// code, in a functionalised graph. Outputs keep their strides, and share memory exactly as before; the
/// strides in the types of other values no longer mean anything.
void simplify(Graph& graph, const ConstantFolder& fold, const SimplifyOptions& options = {});

/// Drops the nodes of a lowered or specialised graph that nothing uses and that have no effect.
void remove_dead_primitives(Graph& graph);

}  // namespace braze::detail
