#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

/// The operands of an op that the gradient of one of them is computed from. Bit i stands for operand i.
struct BackwardReads {
  static uint64_t bit(size_t operand) { return uint64_t{1} << std::min<size_t>(operand, 63); }

  uint64_t certain = 0;
  uint64_t possible = 0;  ///< They only choose among linear pieces, which PyTorch may or may not record.
};

/// One for each input of an op's expansion.
std::vector<BackwardReads> backward_reads(const Graph& expansion);

}  // namespace braze::detail
