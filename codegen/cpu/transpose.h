#pragma once

#include "codegen/cpu/writer.h"

namespace braze::detail::cpu {

/// A matrix in memory whose rows are contiguous.
struct PitchedRows {
  Reg start;
  Reg pitch;  ///< Elements from one row to the next.
};

/// The columns of the square at the start of `from`, one to a vector of `side` lanes.
Regs load_transposed(Element element, const PitchedRows& from, int side);

/// Writes a call that copies `from`, of `rows` by `columns` elements, to `to` as its transpose. It
/// prefetches `lines_ahead` cache lines along the rows of `from`, unless that is 0.
void transpose(Element element, const PitchedRows& from, const PitchedRows& to, const Reg& rows,
               const Reg& columns, const Reg& lines_ahead);

}  // namespace braze::detail::cpu
