#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"
#include "runtime/reference/history.h"
#include "runtime/reference/tape.h"

namespace braze::detail::reference {

/// What the evaluator knows about a block of memory. A tensor and all its views share one.
struct MemoryUse {
  MemoryUse() = default;
  MemoryUse(const MemoryUse&) = delete;
  MemoryUse& operator=(const MemoryUse&) = delete;
  ~MemoryUse() {
    if (held) *held -= bytes;
  }

  bool is_argument = false;
  bool written = false;
  /// Once the memory is an op's result, `bytes` count towards `*held` for as long as it lives.
  std::shared_ptr<int64_t> held;
  int64_t bytes = 0;
};

/// A tensor while a graph runs. Every tensor Datum that a Walker takes or gives is one.
struct Tracked final : TensorHandle {
  Tracked(Variable variable, std::shared_ptr<MemoryUse> memory)
      : variable(std::move(variable)), memory(std::move(memory)) {}

  static Datum make(Variable variable, std::shared_ptr<MemoryUse> memory) {
    return Datum(std::make_shared<Tracked>(std::move(variable), std::move(memory)));
  }
  /// `tensor`, taken to share memory with nothing else.
  static Datum fresh(Tensor tensor) { return make({std::move(tensor)}, std::make_shared<MemoryUse>()); }
  /// Another handle of the tensor as it is now: `requires_grad_` may later give this one another gradient.
  static Datum snapshot(const Datum& tensor) { return Datum(std::make_shared<Tracked>(of(tensor))); }
  static const Tracked& of(const Datum& datum) { return static_cast<const Tracked&>(*datum.tensor()); }

  const TensorType& type() const override { return variable.tensor.type(); }
  Scalar item() const override { return Datum(variable.tensor).tensor()->item(); }
  bool was_number() const override { return Datum(variable.tensor).tensor()->was_number(); }

  Variable variable;
  std::shared_ptr<MemoryUse> memory;
  /// After `requires_grad_(False)`, `variable` is a detached view of this.
  std::optional<Variable> switched_off;
};

/// Runs graphs node by node, and counts what that takes.
class Walker {
 public:
  /// Primitives are recorded on `tape`, unless that is null.
  explicit Walker(Tape* tape) : tape_(tape) {}

  std::vector<Datum> call(const Graph& graph, std::vector<Datum> arguments);
  /// Runs a graph whose nodes are part of an op, and so do not count as ops themselves.
  std::vector<Datum> call_within_op(const Graph& graph, std::vector<Datum> arguments);
  /// Keeps a graph alive for as long as its nodes may be differentiated.
  void keep(const std::shared_ptr<const void>& graph);

  int64_t ops() const { return ops_; }
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  struct Frame;

  std::vector<Datum> run_block(Frame& frame, const Block& block, std::vector<Datum> arguments);
  std::vector<Datum> run_node(Frame& frame, const Node& node, std::vector<Datum> arguments);
  std::vector<Datum> run_loop(Frame& frame, const Block& body, std::vector<Datum> arguments);
  std::vector<Datum> run_op(const Node& node, const std::vector<Datum>& arguments);
  Datum update_in_blocks(const Node& node, std::vector<Datum> arguments);
  Datum run_lowered(const Node& node, const std::vector<Datum>& arguments);
  void count_op(const std::vector<Datum>& results);

  Tape* tape_;
  std::unique_ptr<History> history_;  ///< Only for a graph that takes gradients of its own.
  std::optional<GradientFlow> flow_;  ///< Also for one that only marks tensors, or asks about them.
  int expansions_ = 0;                ///< How many are running. Their primitives do not count as ops.
  int64_t ops_ = 0;
  int64_t peak_bytes_ = 0;
  std::shared_ptr<int64_t> held_ = std::make_shared<int64_t>(0);
};

}  // namespace braze::detail::reference
