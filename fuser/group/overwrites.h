#pragma once

// Which memory each scatter writes to.
//
// In the graph a scatter is pure: `b = scatter(a, ...)` is `a` with some elements changed. Its kernel writes
// only those elements, so `b` lives in the memory of `a`, whose old value is lost. That is safe if `a` is a
// copy made for the purpose. But copying a large table to change three rows costs more than the scatter, so
// no copy is made of
//
//   - an argument that `b` is written back to anyway, as by `table.index_add_(...)`. The scatter is then the
//     *carrier* of that write-back, which needs no kernel of its own;
//   - the result of an earlier scatter, as in a chain of updates.
//
// Whether the old value is still needed depends on the order of the kernels, which is known only after
// grouping. So the graph is first grouped without copies, and `accept` checks what each step reads. A scatter
// that would destroy what a later step reads gets a copy. One that only reads the old value itself gets its
// source stored first, if that is smaller. Then the graph is grouped again, and after a few rounds every
// scatter gets a copy.

#include <unordered_map>
#include <unordered_set>

#include "fuser/group/fuse.h"

namespace braze::detail {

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
    Shape strides;        ///< Its strides if it has memory of its own.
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
  std::unordered_set<const SsaValue*> results_;   ///< The roots of outputs.
  std::unordered_set<const SsaValue*> laid_out_;  ///< The roots whose strides must stay.
  std::unordered_map<const Node*, SsaValue*> carriers_;
  std::unordered_set<const Node*> isolated_;
  int rounds_ = 0;
};

/// The inputs that some step would read after, or while, another point overwrites them.
std::unordered_set<const SsaValue*> clobbered_inputs(const std::vector<Step>& steps);

}  // namespace braze::detail
