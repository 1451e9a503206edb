#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "fuser/lower/type_walk.h"

namespace braze::detail {

/// Computes with numbers that a graph reads from tensors, as in `float(charge) * 2`, without bringing them to
/// the host. Each is held in a 0-dim tensor of bool, int64 or float64, through which no gradient passes.
class HeldNumbers {
 public:
  /// Adds a tensor op with so many results to the specialised graph.
  using CallOp = std::function<Slots(std::string_view kind, const Slots& inputs, size_t results)>;

  explicit HeldNumbers(CallOp call_op) : call_op_(std::move(call_op)) {}

  /// Replaces each tensor that the op would read as a number, and whose value is unknown, by a held number.
  /// Returns whether there was one.
  bool hold_items(const Overload& overload, Slots& inputs) const;
  /// Runs a host op that has a held operand as tensor ops, unless it has no such form.
  std::optional<Slots> run(const Node& node, const Slots& inputs) const;
  /// Makes the call fail with `message` unless the held `condition` is `wanted`.
  void require(const Slot& condition, bool wanted, const std::string& message) const;
  Slot select(const Slot& condition, const Slot& if_true, const Slot& if_false) const;

 private:
  Slot as_tensor(const Slot& slot, std::optional<DType> dtype = std::nullopt) const;
  Slot call(std::string_view kind, const Slots& inputs) const { return call_op_(kind, inputs, 1)[0]; }

  CallOp call_op_;
};

}  // namespace braze::detail
