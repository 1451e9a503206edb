#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/reference/elements.h"

namespace braze::detail::reference {

/// The gradient of a block of memory, laid out as the memory is. A tensor and its views share one;
/// `detach` and each argument have their own.
struct GradientBuffer {
  bool active = false;  ///< Whether the memory has come to depend on an argument that is differentiated.
  Reals elements;       ///< One entry for each element of the storage, or none while all are zero.
};

/// A tensor with the gradient buffer that its gradient goes to.
struct Variable {
  Tensor tensor;
  std::shared_ptr<GradientBuffer> buffer = std::make_shared<GradientBuffer>();
  bool is_repeated = false;  ///< Whether it is an expanded tensor or a view of one.
  int view = -1;             ///< Which of a History's views it is, if it does not own its gradient buffer.
};

/// The primitives that ran, to be differentiated afterwards. Views are not recorded and writes are not
/// functionalised: gradients alias exactly as the memory does, so this checks the compiler independently.
class Tape {
 public:
  /// Declares a tensor argument, so that a write to another one in the same storage reaches it.
  void add_argument(const Variable& argument) { arguments_.push_back(argument); }
  /// Keeps the graph of recorded nodes alive.
  void keep(std::shared_ptr<const void> graph) { graphs_.push_back(std::move(graph)); }

  /// Call after a primitive has made `result` in new memory.
  void record(const Node& node, std::span<const Variable> operands, const Variable& result);
  /// Call before the write happens.
  void record_write(const Variable& destination, const Variable& source);

  /// Adds `cotangent`, in row-major order, to the gradient of a result.
  static void seed(const Variable& result, const Reals& cotangent);
  /// Differentiates and forgets everything recorded.
  void run_backwards();
  /// A contiguous copy of what has reached `variable`.
  static Tensor gradient(const Variable& variable);

 private:
  struct Step;

  std::vector<Variable> arguments_;
  std::vector<std::shared_ptr<const void>> graphs_;
  std::vector<std::shared_ptr<Step>> steps_;
  /// The recorded values that still show each storage, and must be copied before it changes.
  std::unordered_map<const Storage*, std::vector<Tensor*>> readers_;
};

}  // namespace braze::detail::reference
