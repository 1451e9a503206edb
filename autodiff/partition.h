#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

/// A tensor or host number that the forward call hands to the backward call.
struct Saved {
  std::string name;  ///< May be empty.
  Type type;
  Location location;
  bool is_input = false;   ///< It is one of the primal inputs, so it takes no new memory.
  bool is_result = false;  ///< Likewise, it is one of the primal results.
};

struct Partition {
  /// Takes the primal inputs. Gives the primal results, then every saved value, inputs included.
  std::unique_ptr<Graph> forward;
  /// Takes the saved values, then the cotangents. Gives the gradients.
  std::unique_ptr<Graph> backward;
  std::vector<Saved> saved;
};

/// Splits a lowered graph without writes, whose inputs are `primal_inputs` arguments and then cotangents,
/// and whose outputs are `primal_outputs` results and then gradients. What is saved is a minimum cut over
/// bytes: products, reductions and random keys are never recomputed, and views are never saved.
/// A saved input or result must not change between the two calls.
Partition partition(const Graph& joint, size_t primal_inputs, size_t primal_outputs);

}  // namespace braze::detail
