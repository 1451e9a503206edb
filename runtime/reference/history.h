#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "ir/ops/builder/expr.h"
#include "ir/ops/gradient_flow.h"
#include "runtime/reference/tape.h"

namespace braze::detail::reference {

class Walker;

/// The primitives that ran in a graph that takes gradients of its own. As on the Tape, gradients alias as the
/// memory does. Unlike there, the walker computes them as it does any other tensor, so they have a history
/// too, and can be differentiated again: from inside the graph, or by the Tape.
class History {
 public:
  explicit History(Walker& walker) : walker_(walker) {}

  /// Keeps the graph of recorded nodes alive.
  void keep(std::shared_ptr<const void> graph) { graphs_.push_back(std::move(graph)); }
  /// Call after a primitive has made `result` in new memory.
  void record(const Node& node, std::span<const Datum> operands, const Datum& result);
  /// Call before the write happens.
  void record_write(const Datum& destination, const Datum& source);
  /// Numbers the view that `node` takes of `operand`.
  int record_view(const Node& node, const Datum& operand);

  /// What a gradient node gives.
  Datum differentiate(const GradientCall& call, GradientFlow& flow);

 private:
  class Backward;

  struct Step {
    const Node* node;  ///< Null for a write, whose one operand is its source.
    std::vector<Datum> operands;
    Datum result;
    std::vector<Datum> values;  ///< The operands and then the result, as they were.
  };

  struct View {
    const Node* node;
    Datum operand;
  };

  using Formula = std::function<std::vector<Expr>(const std::vector<Expr>&)>;
  /// Has the walker run `formula` on `tensors`. An absent result is None.
  std::vector<Datum> compute(const std::vector<Datum>& tensors, const Formula& formula);
  Datum copy_of(const Datum& tensor);

  Walker& walker_;
  std::deque<Step> steps_;
  std::deque<View> views_;  ///< By number.
  std::vector<std::shared_ptr<const void>> graphs_;
  /// The recorded values that still show each storage, and must be copied before it changes.
  std::map<const Storage*, std::vector<Datum*>> readers_;
  bool is_copying_ = false;
};

}  // namespace braze::detail::reference
