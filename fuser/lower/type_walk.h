#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fuser/lower/symbol.h"

// One walk follows a graph as it was written, on real numbers, strings and lists and on tensors that are
// Symbols. It enters blocks and subgraphs, and an op's definition gives the types of its results.
// Its three users differ in what they do where a step is in doubt:
//
//                          a branch or a loop                   an error
//   specialise()           is decided, or left to the executor  ends the walk
//   survey()               is decided if its numbers are known  is noted; the results are unknown
//   KnownTypes (passes)    is never decided                     makes the results unknown

namespace braze::detail {

/// What a value of the graph holds during a walk. Only the specialiser uses `live`, `varies` and `held`.
struct Slot {
  Datum datum;
  SsaValue* live = nullptr;  ///< For a number that may differ in later calls: how the new graph computes it.
  /// It comes from a tensor's size or a float argument, so kernels should not have it in their source.
  bool varies = false;
  /// For a number that was read from a tensor: the 0-dim tensor that holds it. `datum` only has its kind.
  Datum held;
  bool is_known = true;

  static Slot unknown() { return {.is_known = false}; }
  bool is_held() const { return held.is_tensor(); }
};

using Slots = std::vector<Slot>;

std::vector<Datum> data_of(const Slots& slots);

/// The outputs of a node without blocks: a constant, a guard, a list or tuple that is built or unpacked, or a
/// call of `overload`. `fold` is as for symbolic_results().
Slots symbolic_outputs(const Node& node, const Overload& overload, std::span<const Datum> arguments,
                       const ConstantFolder* fold = nullptr);

class TypeWalk {
 public:
  virtual ~TypeWalk() = default;

 protected:
  using Scope = ValueTable<Slot>;

  static Slots lookup(const Scope& scope, const std::vector<SsaValue*>& values);
  /// Inputs that are left out are unknown.
  Slots run_block(const Block& block, Slots inputs, Scope& scope);
  void run_node(const Node& node, Scope& scope);
  /// False inside a block that may not run.
  bool is_certain() const { return doubts_ == 0; }

  /// The outputs of any node. Those that are left out are unknown.
  virtual Slots visit(const Node& node, Slots inputs, Scope& scope);
  /// The outputs of a node that is not a branch, a loop or a subgraph.
  virtual Slots call(const Node& node, Slots inputs) = 0;
  /// Whether a branch takes its first block. Without an answer both are walked, and their outputs joined.
  virtual std::optional<bool> decide(const Node& /*branch*/, Slot& /*condition*/) { return std::nullopt; }
  virtual Slot join(const Slot& condition, const Slot& if_true, const Slot& if_false) = 0;
  /// Whether a loop makes the trip of this number. Without an answer the body is walked once more with
  /// nothing known, and the loop's outputs are unknown.
  virtual std::optional<bool> makes_trip(const Node& /*loop*/, int64_t /*trip*/, Slot& /*most*/,
                                         const Slot& /*condition*/) {
    return std::nullopt;
  }
  /// Called while an exception from `node` is handled. If they return, the node's outputs are unknown.
  virtual void on_error(const Node& /*node*/, const Error& /*error*/) {}
  virtual void on_unknown_data(const Node& /*node*/) {}

 private:
  Slots run_in_doubt(const Block& block, Scope& scope);
  Slots run_branch(const Node& branch, Slot condition, Scope& scope);
  Slots run_loop(const Node& loop, Slots state, Scope& scope);

  int doubts_ = 0;
};

}  // namespace braze::detail
