#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/ops/alias_analysis.h"

namespace braze::detail {

/// An AliasAnalysis that also knows when each region is read and written, and until when a value is needed.
/// Each query takes logarithmic time.
class AccessOrder : public AliasAnalysis {
 public:
  explicit AccessOrder(const Graph& graph);

  /// Increases in the order of the text. A block's end() has a position too.
  int position(const Node& node) const { return spans_.at(&node).begin; }

  /// The earliest value that is certain to be the very same tensor: in-place forms return their destination.
  const SsaValue* original(const SsaValue* value) const {
    return originals_[value] ? originals_[value] : value;
  }

  /// Whether a node that runs after `node`, on a later trip of a loop too, may write to `value`.
  bool may_be_written_after(const SsaValue* value, const Node& node) const;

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
    int last_use_of_another;  ///< Among the values with a different original.
  };
  struct Accesses {
    std::vector<const Node*> users;  ///< By position.
    std::vector<Survivor> survivors;
  };
  class Walk;

  bool any_between(std::span<const Node* const> nodes, const Node& first, const Node& last,
                   std::span<Node* const> ignored) const;

  std::unordered_map<const Node*, Span> spans_;
  ValueTable<const SsaValue*> originals_;
  ValueTable<int> last_uses_;       ///< For an original, over all of its names.
  std::vector<Accesses> accesses_;  ///< By region.
  std::vector<const Node*> acting_;
};

}  // namespace braze::detail
