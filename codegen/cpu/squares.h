#pragma once

#include <vector>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/transpose.h"

// The tiled schedule's smallest tile, for long rows in main memory. Its rows are too short to afford the
// tests for a head and a tail, and each step asks for its share of the tiles to the right.

namespace braze::detail::cpu {

/// A transposed operand or result: the box in its own memory, and a copy of that.
struct Staged {
  int instr;
  PitchedRows memory, copy;
};

/// The rows of a box that is `square_side` wide, and whose transposed tensors are in their copies.
void write_square(Loops& loops, const std::vector<Staged>& staged);

/// Whether the kernel is light, and has one transposed tensor, an operand of which a vector is 16 elements
/// and a cache line.
bool fits_registers(const Loops& loops, const std::vector<Staged>& staged);
/// A whole square of such a kernel, with no copy, whose stores would queue behind those to main memory.
void write_square_in_registers(Loops& loops, const Staged& operand);

}  // namespace braze::detail::cpu
