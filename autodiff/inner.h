#pragma once

#include "ir/graph/graph.h"

namespace braze::detail {

/// Replaces each braze::gradient of a functionalised graph, from `first` up to `end`, by the primitives of
/// its backward pass, first to last, so that a later one can differentiate an earlier one.
void expand_inner_gradients(Graph& graph, Node* first, const Node* end);

}  // namespace braze::detail
