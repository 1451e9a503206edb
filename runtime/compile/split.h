#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/compile/executor.h"

namespace braze::detail {

/// The TensorFacts (see GradientFlow) of the tensors that the parts of one call hand to each other.
class HandedFacts {
 public:
  std::string of(Leaves leaves) const;
  /// Call once a plan has made `outputs` of `leaves`, whose facts were `before`.
  void update(const Interface& plan, Leaves leaves, std::string_view before,
              const std::vector<Datum>& outputs);

 private:
  std::map<std::weak_ptr<TensorHandle>, char, std::owner_less<>> facts_;
  size_t last_alive_ = 0;
};

/// A graph taken apart at one node of its outermost block: what comes before, the node, and the rest.
///
/// The host runs the node itself: a branch or loop that depends on data, a read of a tensor, a change to a
/// list, or a write where arguments overlap. Every other part, a loop's body included, is a function of its
/// own that fuses and caches as any other, and eager aliasing at their edges makes the whole come out right.
///
/// A part does not see the ops that ran before it. So each is told its cut, and refuses a gradient by a
/// tensor that it did not make itself. What else autograd would know of its inputs comes as HandedFacts.
class Split {
 public:
  /// `before` is the Execution of `graph`, and `after` that of the parts from the node on.
  Split(const Graph& graph, const Node& node, const Options& options, const Execution& before,
        const Execution& after);

  /// Runs up to and including the node, and gives the arguments for rest().
  std::vector<Datum> run_through_node(const std::vector<Datum>& arguments, const Call& call) const;
  Executor& rest() const { return *rest_.function; }
  /// Whether the graph takes gradients or asks about them.
  bool hands_on_facts() const { return hands_on_facts_; }

 private:
  using Scope = ValueTable<Datum>;

  struct Part {
    std::unique_ptr<Executor> function;
    std::vector<const SsaValue*> inputs, outputs;

    std::vector<Datum> run(const Scope& scope, const Call& call) const;
  };

  std::vector<Datum> run_node(Scope& scope, const Call& call) const;
  std::vector<Datum> run_loop(std::vector<Datum> carried, Scope& scope, const Call& call) const;

  const Graph& graph_;
  const Node& node_;
  bool hands_on_facts_;
  Part before_, rest_;
  std::vector<Part> inner_;  ///< The node's blocks; or its subgraph, or itself if it is a tensor op.
};

}  // namespace braze::detail
