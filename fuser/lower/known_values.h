#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "fuser/lower/constant_folder.h"
#include "ir/ops/expansion.h"

namespace braze::detail {

/// Thrown by a Symbol that is asked for data which only a run can give.
struct UnknownData {};

/// A tensor during specialisation. Traced graphs do size arithmetic in one-element tensors, so the value
/// of such a tensor is followed for as long as it comes from constants.
struct Symbol final : TensorHandle {
  /// What is known of some memory of one element. Its views share the cell, and so see writes.
  using Cell = std::shared_ptr<std::optional<Scalar>>;

  explicit Symbol(SsaValue* value, Cell cell = nullptr, bool number = false)
      : value(value), cell(std::move(cell)), number(number) {}

  const TensorType& type() const override { return value->tensor(); }
  /// The only element, if that is known. For an argument, the plan relies on it from then on.
  std::optional<Scalar> known() const { return cell ? *cell : read ? read() : std::nullopt; }
  Scalar item() const override;
  bool was_number() const override { return number && cell && *cell; }

  SsaValue* value;  ///< In the specialised graph.
  /// After `requires_grad_(False)`, `value` is a detached view of this.
  SsaValue* switched_off = nullptr;
  Cell cell;  ///< Null if nothing was ever known.
  bool number;
  /// For an argument: reads its element, if that is allowed.
  std::function<std::optional<Scalar>()> read;
};

/// Follows one op, whose tensors are Symbols: updates the cells that it writes and gives those of its
/// results. With `inputs_fixed` false, it took a number that may change, so its results are unknown.
std::vector<Symbol::Cell> follow_values(const Expansion& op, bool inputs_fixed, const ConstantFolder& fold);

}  // namespace braze::detail
