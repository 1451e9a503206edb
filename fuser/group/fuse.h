#pragma once

#include <string_view>
#include <vector>

#include "fuser/group/nest.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// One fused group, or one library call: a matrix product or a convolution.
struct Step {
  const Node* product = nullptr;  ///< If set, the rest is empty.
  Nest nest;
  /// For each buffer slot of the nest, the value that owns the memory. It is laid out as its type says.
  std::vector<SsaValue*> buffers;
  /// For each scalar slot: a parameter literal, a number, a random key, or the check whose code it is.
  std::vector<const Node*> scalars;

  std::vector<const Node*> nodes;  ///< What it computes, in the graph's order, and then its copies.
  std::vector<SsaValue*> loaded;   ///< What it takes from memory: buffers, or views of them.
  std::vector<SsaValue*> stored;   ///< What it leaves in buffers of their own.
};

/// A value that one step leaves in memory for another, and why fusion stopped there.
struct Boundary {
  const SsaValue* value;
  std::string_view reason;
};

struct Fusion {
  std::vector<Step> steps;  ///< In order of execution.
  std::vector<Boundary> boundaries;
};

struct FuseOptions {
  /// If false, no group spans two calls of surface ops.
  bool across_ops = true;
  /// Whether inputs may overlap. Every write-back then goes through a temporary, after all reads.
  bool inputs_may_overlap = false;
  /// Whether the sweeps of a softmax share a group however long its rows are. The schedule then finds the
  /// maximum and the sum in one sweep, and makes a kernel of each.
  bool joins_long_softmax = false;
};

/// Groups a simplified graph into steps. It adds to the graph the copies that need memory of their own.
Fusion fuse(Graph& graph, const FuseOptions& options = {});

}  // namespace braze::detail
