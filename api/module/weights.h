#pragma once

#include "api/access.h"
#include "formats/saved_graph.h"

// Between tensors and the weights of a saved graph, with their strides and the memory that they share.

namespace braze::detail::api {

/// A graph's weights as a file holds them: a number as a 0-dim tensor, and no list, string or None. Throws an
/// Error if tensors of different dtypes overlap.
Weights stored_weights(const GraphState& state);
/// The tensors are sealed, as a Model's are.
GraphState with_loaded_weights(std::shared_ptr<const detail::Graph> graph, const Weights& weights,
                               detail::Device& device);
inline GraphState with_copied_weights(const GraphState& state, detail::Device& device) {
  return with_loaded_weights(state.graph, stored_weights(state), device);
}
/// A number as a 0-dim tensor on `device`; anything else as it is.
Datum number_as_tensor(const Datum& value, detail::Device& device);

}  // namespace braze::detail::api
