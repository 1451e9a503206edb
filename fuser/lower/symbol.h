#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fuser/lower/constant_folder.h"
#include "ir/ops/expansion.h"

namespace braze::detail {

/// Thrown by a Symbol that is asked for data which only a run can give.
struct UnknownData {};

/// A tensor that has a type and no data. Traced graphs do size arithmetic in one-element tensors, so the
/// value of such a tensor is followed for as long as it comes from constants.
struct Symbol final : TensorHandle {
  /// What is known of some memory of one element. Its views share the cell, and so see writes.
  using Cell = std::shared_ptr<std::optional<Scalar>>;

  const TensorType& type() const override { return layout; }
  /// The only element, if that is known. For an argument, the plan relies on it from then on.
  std::optional<Scalar> known() const { return cell ? *cell : read ? read() : std::nullopt; }
  Scalar item() const override;
  bool was_number() const override { return number && cell && *cell; }

  TensorType layout;
  SsaValue* value = nullptr;  ///< In the specialised graph; elsewhere only a constant has one.
  /// After `requires_grad_(False)`, `value` is a detached view of this.
  SsaValue* switched_off = nullptr;
  Cell cell;  ///< Null if nothing was ever known.
  bool number = false;
  /// For an argument: reads its element, if that is allowed.
  std::function<std::optional<Scalar>()> read;
};

Datum make_symbol(const TensorType& type, SsaValue* value = nullptr);
inline Symbol& symbol_of(const Datum& tensor) { return static_cast<Symbol&>(*tensor.tensor()); }

/// What a prim::Constant node holds, with a Symbol for a tensor.
Datum symbolic_constant(const Node& constant);
/// What `value` holds when it is defined, if it is a constant or a list that is built of constants.
std::optional<Datum> constant_of(const SsaValue* value);

/// The results of an op whose tensors are Symbols. Updates the cells that it writes. Without `fold` it
/// computes no new element, which suits an op that took a number that may change.
std::vector<Datum> symbolic_results(const Expansion& op, const ConstantFolder* fold);

}  // namespace braze::detail
