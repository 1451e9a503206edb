#pragma once

#include <vector>

#include "fuser/lower/known_values.h"

namespace braze::detail {

/// What a value of the user's graph holds while it is specialised. Its tensors are Symbols.
struct Slot {
  Datum datum;
  SsaValue* live = nullptr;  ///< For a number that may differ in later calls: how the new graph computes it.
  /// It comes from a tensor's size or a float argument, so kernels should not have it in their source.
  bool varies = false;
  /// For a number that was read from a tensor: the 0-dim tensor that holds it. `datum` only has its kind.
  Datum held;

  bool is_held() const { return held.is_tensor(); }
};

using Slots = std::vector<Slot>;

inline Symbol& symbol_of(const Datum& tensor) { return static_cast<Symbol&>(*tensor.tensor()); }

}  // namespace braze::detail
