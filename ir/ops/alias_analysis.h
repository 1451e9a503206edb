#pragma once

#include <span>
#include <vector>

#include "ir/ops/calls.h"

// Which values of a graph, as it was written, may share memory, and which nodes may write to it.
//
// One walk finds the sources of each value: the values that it may be, view or hold. They come from the op
// table's effects, and from containers, branches and loops. From its sources a value has its regions. A
// region stands for one or more allocations, of tensors or of lists; a list or tuple has those of its
// elements too. Wherever a value flows backwards (into an existing list, or to a loop's next trip) regions
// are merged, so there is no iteration to a fixed point. Large sets are merged as well, which keeps the time
// near linear.
//
// Every "may" errs towards yes: inputs may alias each other, two views of one tensor may overlap, and an
// unknown op may do anything to its arguments and to the caller's memory.

namespace braze::detail {

/// Whether a value of `type` may be, or contain, one of `kind`.
bool may_hold(Kind kind, const Type& type);

/// It knows the nodes and values that existed when it was made.
class AliasAnalysis {
 public:
  /// The caller's memory, which holds every input, and whatever an unknown op has touched.
  static constexpr int outside = 0;

  explicit AliasAnalysis(const Graph& graph);

  const Calls& calls() const { return calls_; }
  /// Sorted, and below region_limit(). Empty for numbers, strings and None.
  std::span<const int> regions(const SsaValue* value) const { return regions_[value]; }
  int region_limit() const { return static_cast<int>(parents_.size()); }
  /// Whether a region outlives a call of the graph: it is `outside`, or holds a constant.
  bool is_shared(int region) const { return shared_[region]; }
  /// Whether the two may share memory.
  bool may_alias(const SsaValue* a, const SsaValue* b) const;
  /// Whether `value` may refer to an input, a constant, or something that an unknown op has seen.
  bool may_be_shared(const SsaValue* value) const;

  /// The regions that `node` may write to. An If or a Loop writes to none itself; nodes inside it do.
  std::vector<int> written_by(const Node& node) const;
  /// The nodes that may write to a region, in the order of the text.
  std::span<const Node* const> writers(int region) const { return writers_[region]; }
  /// Whether the memory of `value` may be written to, under any name.
  bool may_be_written(const SsaValue* value) const;
  /// Whether braze, which cannot run an op that the table lacks, may change a list or a tensor, as `kind`
  /// says, by way of `start` or of what is made from it. What is put in a list counts as changed.
  bool may_change(Kind kind, const SsaValue* start) const;
  /// Whether `node` does more than compute and write to its arguments: it raises, guards, draws random
  /// numbers, or is unknown.
  bool has_side_effects(const Node& node) const;

 private:
  using Regions = std::vector<int>;
  using Values = std::vector<SsaValue*>;

  void visit(const Block& block);
  void visit_loop(const Node& node);
  void visit_unknown(const Node& node);
  void visit_output(const Node& node, size_t index);
  /// Gives `value` the regions of `sources`, besides `own`.
  void assign(const SsaValue* value, const Values& sources, Regions own = {});
  Regions regions_of(const Values& values, Regions others = {}) const;
  std::span<const Overload> candidates(const Node& node) const;

  int add_region(bool shared = false);
  int find(int region);
  void merge(const Regions& regions);
  void normalise(Regions& regions);

  Calls calls_;
  ValueTable<Regions> regions_;
  ValueTable<std::vector<const SsaValue*>> made_from_;  ///< The values of which each is a source.
  std::vector<const SsaValue*> assigned_;
  std::vector<const Node*> nodes_;  ///< In the order of the text.
  std::vector<std::vector<const Node*>> writers_;
  std::vector<int> parents_;
  std::vector<bool> shared_;
};

}  // namespace braze::detail
