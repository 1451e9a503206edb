#pragma once

#include <span>
#include <vector>

#include "fuser/passes/calls.h"

namespace braze::detail {

/// The regions of memory that each value may refer to. A region stands for one or more allocations, of
/// tensors or of lists; a list or tuple refers to the regions of its elements too.
///
/// One walk finds them. Sets flow forwards through views, containers and branches, and wherever a value
/// flows backwards (into an existing list, or to a loop's next trip) regions are merged instead, so there is
/// no iteration to a fixed point. Large sets are merged as well, which keeps the time near linear.
class PointsTo {
 public:
  /// The caller's memory, which holds every input, and whatever an unknown op has touched.
  static constexpr int outside = 0;

  PointsTo(const Graph& graph, const Calls& calls);

  /// Sorted, and below region_limit(). Empty for numbers, strings and None.
  std::span<const int> regions(const SsaValue* value) const { return regions_[value]; }
  int region_limit() const { return static_cast<int>(parents_.size()); }
  /// Whether a region outlives a call of the graph: it is `outside`, or holds a constant.
  bool is_shared(int region) const { return shared_[region]; }

 private:
  using Regions = std::vector<int>;

  void visit(const Block& block, const Calls& calls);
  void visit_loop(const Node& node, const Calls& calls);
  void visit_unknown(const Node& node, const Calls& calls);
  Regions results_of(const Node& node, size_t index, const Calls& calls);
  Regions regions_of(std::span<SsaValue* const> values) const;
  void assign(const SsaValue* value, Regions regions, const Calls& calls);

  int add_region(bool shared = false);
  int find(int region);
  void merge(const Regions& regions);
  void normalise(Regions& regions);

  ValueTable<Regions> regions_;
  std::vector<const SsaValue*> assigned_;
  std::vector<int> parents_;
  std::vector<bool> shared_;
};

/// Whether nothing is known of `node`: it may read, write, keep or return any argument, and do anything else.
bool is_unknown_op(const Node& node, const Calls& calls);

}  // namespace braze::detail
