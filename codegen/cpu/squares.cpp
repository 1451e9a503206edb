#include "codegen/cpu/squares.h"

#include <algorithm>

#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {
namespace {

/// Asks for the elements of the tensors that are not transposed, each of `distances` columns ahead.
void prefetch_rows(Loops& loops, std::initializer_list<int> distances) {
  const int down = loops.kernel.outer - 2;
  for (const int i : loops.body.all()) {
    const Instr& instr = loops.kernel.body[i];
    if (!instr.is_access() || instr.at.strides[down] == 0) continue;
    for (const int distance : distances) {
      loops.access.prefetch(i, distance);
      if (instr.code == Code::store) break;
    }
  }
}

/// Asks ahead for a step's worth of a transposed tensor, from `first` on, whose rows are the tile's columns.
void prefetch_transposed(Loops& loops, const Staged& staged, const Reg& first,
                         std::initializer_list<int> distances) {
  const DType dtype = loops.kernel.body[staged.instr].dtype;
  const Lanes& lanes = loops.access.lanes;
  for (const int distance : distances) {
    const Reg ahead = advance(first, stored_element_of(dtype), staged.memory.pitch * distance);
    // A row that starts inside a line ends in one more, which the nearest request sees to.
    prefetch(distance == std::min(distances) ? advance(ahead, Element::i8, line_bytes - 1) : ahead,
             lanes.width * lanes.parts * size_of(dtype));
  }
}

Reg element_at(const Loops& loops, const Staged& staged, const Reg& row, const Reg& column) {
  return advance(staged.memory.start, stored_element_of(loops.kernel.body[staged.instr].dtype),
                 row * staged.memory.pitch + column);
}

}  // namespace

void write_square(Loops& loops, const std::vector<Staged>& staged) {
  Accessor& access = loops.access;
  const int across = loops.kernel.outer - 1, down = across - 1;
  const auto distances = {2 * square_side, square_side};
  const auto step = [&] {
    prefetch_rows(loops, distances);
    const Reg row = access.indices[down] - access.begin(down),
              column = access.indices[across] - access.begin(across);
    for (const Staged& tensor : staged)
      prefetch_transposed(loops, tensor, element_at(loops, tensor, row, column), distances);
    loops.body.run(loops.body.all());
  };
  loops.outer(across, [&] { loops.whole_steps(across, access.begin(across), square_side, step); }, down);
}

bool fits_registers(const Loops& loops, const std::vector<Staged>& staged) {
  if (staged.size() != 1) return false;
  const Instr& instr = loops.kernel.body[staged[0].instr];
  return instr.code == Code::load && size_of(instr.dtype) == 4 && loops.width * 4 == line_bytes &&
         loops.choices.is_bound_by_memory;
}

void write_square_in_registers(Loops& loops, const Staged& operand) {
  Accessor& access = loops.access;
  const int across = loops.kernel.outer - 1, down = across - 1;
  constexpr int side = square_side / 2;
  const Element element = stored_element_of(loops.kernel.body[operand.instr].dtype);
  const auto distances = {3 * side, 2 * side};
  const auto block = [&](const Reg& top, const Reg& left) {
    const Regs rows =
        load_transposed(element, {element_at(loops, operand, left, top), operand.memory.pitch}, side);
    // The upper block and the lower one each take half of the operand's rows, and both lines of each.
    const Reg share = element_at(loops, operand, left + (top >> 1), 0);
    for (int row = 0; row < side; ++row) {
      loops.body.inside(down, access.begin(down) + top + row, [&] {
        loops.body.compute(loops.body.all());
        access.lanes = {across, side};
        loops.body.inside(across, access.begin(across) + left, [&] {
          prefetch_rows(loops, distances);
          prefetch_transposed(loops, operand,
                              advance(share, element, operand.memory.pitch * (row / 2) + row % 2 * side),
                              distances);
          loops.body.value(operand.instr) = rows[row];
          loops.body.run(loops.body.all());
        });
        access.lanes = {};
      });
    }
  };
  loops.w.loop("left", 0, square_side, side, [&](const Reg& left) {
    loops.w.loop("top", 0, square_side, side, [&](const Reg& top) { block(top, left); });
  });
}

}  // namespace braze::detail::cpu
