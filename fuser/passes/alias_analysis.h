#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "fuser/passes/calls.h"
#include "fuser/passes/points_to.h"

namespace braze::detail {

/// Who may read and write which memory, and until when, in a graph as it was written.
///
/// Every "may" errs towards yes: inputs may alias each other, two views of one tensor may overlap, and an
/// unknown op may do anything to its arguments and to the caller's memory. Making it takes near-linear time
/// and each query logarithmic time. It knows the nodes and values that existed when it was made.
class AliasAnalysis {
 public:
  explicit AliasAnalysis(const Graph& graph);

  const Calls& calls() const { return calls_; }
  const PointsTo& points_to() const { return points_to_; }
  /// Increases in the order of the text. A block's end() has a position too.
  int position(const Node& node) const { return spans_.at(&node).begin; }

  /// Whether the two may share memory. A list or tuple shares it with its elements.
  bool may_alias(const SsaValue* a, const SsaValue* b) const;
  /// Whether `value` may refer to an input, a constant, or something that an unknown op has seen.
  bool may_be_shared(const SsaValue* value) const;
  /// The earliest value that is certain to be the very same tensor: in-place forms return their destination.
  const SsaValue* original(const SsaValue* value) const {
    return originals_[value] ? originals_[value] : value;
  }

  /// The nodes that may write to a region. An If or a Loop is not one itself; nodes inside it are.
  std::span<const Node* const> writers(int region) const { return regions_[region].writers; }
  bool may_be_written(const SsaValue* value) const;
  /// Whether a node that runs after `node`, on a later trip of a loop too, may write to `value`.
  bool may_be_written_after(const SsaValue* value, const Node& node) const;
  bool may_write(const Node& node) const { return !written_by(node).empty(); }
  /// Whether `node` does more than compute and write to its arguments: it raises, guards, draws random
  /// numbers, or is unknown.
  bool has_side_effects(const Node& node) const;

  /// Whether `node`, which has no blocks, can run just before `later`, in the same block, without passing a
  /// node that it conflicts with. The nodes `along` move too, and are not obstacles.
  bool can_delay(const Node& node, const Node& later, std::span<Node* const> along) const;

  /// Whether the tensor `value`, by any name with the same original(), is used after `node` has run.
  bool is_used_after(const SsaValue* value, const Node& node) const;
  /// Whether the memory of `value` may be observed after `node` by other means: by the caller, or through a
  /// view, list or other alias that was made before `node`.
  bool may_be_observed_through_alias(const SsaValue* value, const Node& node) const;

 private:
  struct Span {
    int begin = 0, end = 0;
    int outermost_loop = 0;  ///< Where it begins, or `begin` outside loops.
  };
  /// Of the values that refer to a region and are defined up to `defined`, the one that is used last.
  struct Survivor {
    int defined;
    const SsaValue* original;
    int last_use;
    int last_use_of_another;  ///< The same among those with a different original.
  };
  struct Region {
    std::vector<const Node*> users, writers;  ///< By position.
    std::vector<Survivor> survivors;
  };
  class Walk;

  std::vector<int> written_by(const Node& node) const;
  bool any_between(std::span<const Node* const> nodes, const Node& first, const Node& last,
                   std::span<Node* const> ignored) const;

  Calls calls_;
  PointsTo points_to_;
  std::unordered_map<const Node*, Span> spans_;
  ValueTable<const SsaValue*> originals_;
  ValueTable<int> last_uses_;  ///< For an original, over all of its names.
  std::vector<Region> regions_;
  std::vector<const Node*> acting_;
};

}  // namespace braze::detail
