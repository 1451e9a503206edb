#pragma once

#include <span>
#include <vector>

#include "runtime/compile/executor.h"
#include "runtime/compile/layout.h"
#include "runtime/compile/lowering.h"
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
class Delivery {
 public:
  /// Before the graph is simplified. Throws an Error if the destinations do not suit the results.
  Delivery(Lowering& lowering, const Destinations& destinations);

  /// False if the graph itself writes to an argument that is also a destination. It is then unchanged.
  bool is_possible() const { return possible_; }
  /// The positions of the leaves that receive results.
  const std::vector<int>& written() const { return written_; }
  /// Has the steps that would fill new tensors fill the destinations.
  void redirect(Layout& layout) const;

 private:
  bool possible_ = true;
  std::vector<int> written_;
  std::vector<int> direct_;  ///< The leaf for each output that the graph still has.
};

/// The way that always works: copies finished results.
void copy_results(std::vector<Datum> results, std::span<const Datum> outputs, Device& device, Report* report);

}  // namespace braze::detail
