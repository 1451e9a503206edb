#pragma once

#include <span>
#include <vector>

#include "fuser/lower/functionalise.h"
#include "runtime/exec/interface.h"
#include "runtime/exec/layout.h"
#include "runtime/exec/leaves.h"

// Results that go to the caller's tensors: Executor::call_into.

namespace braze::detail {

/// The caller's outputs. Each has a place among the call's leaves, after the arguments.
struct Destinations {
  /// Appends the outputs to `leaves`. One that is the very same elements as an argument is appended as None.
  Destinations(std::span<const Datum> given, LeafList& leaves);

  std::span<const Datum> outputs;
  std::pmr::vector<int> positions;  ///< Of the leaf that each output is.
};

/// Turns the results of a lowered graph into writes to the destinations.
class OutputBinding {
 public:
  /// Before the graph is simplified. Adds the leaves that receive results to those that `interface` writes.
  /// Throws an Error if the destinations do not suit the results.
  OutputBinding(Functional& pure, const Destinations& destinations, Interface& interface);

  /// False if the graph itself writes to an argument that is also a destination. It is then unchanged.
  bool is_possible() const { return possible_; }
  /// Has the steps that would fill new tensors fill the destinations.
  void redirect(Layout& layout) const;

 private:
  bool possible_ = true;
  std::vector<int> direct_;  ///< The leaf for each output that the graph still has.
};

/// Throws an Error unless each of `outputs` is None, or can receive a result of the type beside it.
void check_destinations(const std::vector<Type>& results, std::span<const Datum> outputs);

}  // namespace braze::detail
