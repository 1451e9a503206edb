#pragma once

#include <vector>

#include "codegen/cpu/processor.h"
#include "codegen/schedule/interior.h"
#include "codegen/schedule/key.h"

namespace braze::detail::cpu {

/// The loads that take the consecutive pieces of a row, as those of a `chunk` do, and how many of them come
/// before a given one.
struct RowPieces {
  int64_t count = 1, before = 0;

  bool operator==(const RowPieces&) const = default;
};

/// What a CPU kernel's source depends on beside its structure; see codegen/schedule/key.h.
struct Choices {
  Processor processor;
  bool is_narrow = false;  ///< Positions fit in 32 bits.
  bool is_short = false;   ///< Its reductions are too short for blocks and unrolling to repay their overhead.
  /// Its loads and stores, gathers aside, add up to more than the caches hold. It may then have other code,
  /// which gives the same bits.
  bool exceeds_caches = false;
  bool is_bound_by_memory = false;  ///< It exceeds the caches, and does little with each byte.
  bool streams_long_rows = false;   ///< It is a column kernel with many long rows that is bound by memory.
  int unroll = 1;                   ///< Vectors in a step.

  // For a kernel without inner axes.
  /// If not 0, the size of the last axis, which is so short that a vector holds one row or several.
  int short_row = 0;
  bool is_row_by_row = false;     ///< Each short row is one vector of just its length.
  int packed_parts = 0;           ///< Vectors in a step over short rows that leaves no lane idle, if any can.
  std::vector<RowPieces> pieces;  ///< For each instruction.
  SteadyMasks interior;
  int interior_unroll = 0;

  bool operator==(const Choices&) const = default;
};

using Key = KernelKey<Choices>;

Key key_of(Kernel kernel, const Processor& processor);

// Facts that do not depend on a kernel's numbers.

/// Whether lanes run along the last inner axis. They cannot run along chunks, whose lengths differ.
inline bool has_rows(const Kernel& kernel) {
  return kernel.lanes_are_inner() || (kernel.chunks && kernel.outer == 1);
}
/// The lanes of a vector.
int width_of(const Kernel& kernel, const Processor& processor);
/// Roughly, the vector instructions of some lines of a body, or of all.
int cost_of(const Nest& nest, const std::vector<int>& instructions);
inline int cost_of(const Nest& nest) { return cost_of(nest, nest.whole_body()); }
/// Whether `instr` is a load that runs along `axis` and reads each element once.
bool is_streamed(const Instr& instr, int axis);
/// Whether a tiled kernel may take the smallest tile. No step is then longer than square_side.
bool suits_squares(const Kernel& kernel, const Processor& processor);

inline constexpr int square_side = 32;
/// From this length on, a column kernel's rows are long.
inline constexpr int64_t long_row = 256;

}  // namespace braze::detail::cpu
