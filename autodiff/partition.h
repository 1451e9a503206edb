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
  int input = -1;  ///< Which of the primal inputs it is, if it is one, and so takes no new memory.
};

struct Partition {
  /// Takes the primal inputs. Gives the primal results, then every saved value, inputs included.
  std::unique_ptr<Graph> forward;
  /// Takes the saved values, then the cotangents. Gives the gradients.
  std::unique_ptr<Graph> backward;
  std::vector<Saved> saved;
};

/// Splits a lowered graph, whose inputs are `primal_inputs` arguments and then cotangents,
/// and whose outputs are `primal_outputs` results and then gradients. What is saved is a minimum cut over
/// bytes: products, reductions and random keys are never recomputed, and views are never saved.
/// The forward graph keeps the write-backs, and saves a copy of an input that it writes to. Any other saved
/// input or result must not change between the two calls.
Partition partition(const Graph& joint, size_t primal_inputs, size_t primal_outputs);

}  // namespace braze::detail
