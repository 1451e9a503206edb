#pragma once

#include <unordered_map>
#include <unordered_set>

#include "fuser/group/fuse.h"

namespace braze::detail {

/// A scatter overwrites the memory of its first operand. That operand is a copy, unless it is an argument
/// that the result is written back to anyway, or an earlier scatter, and its old value is not needed later.
/// Scatters are first tried without copies; those that turn out to destroy something get one.
class Overwrites {
 public:
  Overwrites(Graph& graph, bool inputs_may_overlap);

  /// Whether the steps are right as they are. If not, it changes the graph, which must be grouped again.
  bool accept(Fusion& fusion);

  /// The scatter that has already carried out a Prim::copy, or null.
  SsaValue* carrier(const Node& copy) const;
  /// Whether a scatter must load its source, which is made from what it overwrites.
  bool loads_source(const Node& scatter) const { return isolated_.contains(&scatter); }

 private:
  struct Scatter {
    Node* node;
    Shape strides;        ///< Those that it has in memory of its own.
    bool copied = false;  ///< Its first operand is a copy that nothing else uses.
    const SsaValue* owner = nullptr;
    int64_t offset = 0;  ///< In the owner's memory.
  };

  void settle();
  void place(Scatter& scatter);
  bool can_overwrite(const Scatter& scatter) const;
  void copy_operand(Scatter& scatter);
  /// The scatters in an argument's memory whose results are what is written back there.
  std::unordered_set<const SsaValue*> find_carriers();

  Graph& graph_;
  const bool inputs_may_overlap_;
  std::vector<Scatter> scatters_;
  std::unordered_map<const SsaValue*, Scatter*> by_result_;
  std::unordered_set<const SsaValue*> results_,
      laid_out_;  ///< Roots that are outputs; whose strides must stay.
  std::unordered_map<const Node*, SsaValue*> carriers_;
  std::unordered_set<const Node*> isolated_;
  int rounds_ = 0;
};

}  // namespace braze::detail
