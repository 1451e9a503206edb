// The tiled schedule. Each box is one tile, and the body sees transposed tensors through copies of it.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/math.h"
#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {
namespace {

struct Tile {
  int64_t rows, columns;
  /// Where the body prefetches, since a tile's rows are too short for the processor to see the next coming.
  int64_t rows_ahead;

  bool is_square() const { return columns == square_side; }
};

/// For a kernel that fits in the caches.
constexpr Tile cached_tile{256, 64, 8};
/// For a larger one. If it covers whole rows, all but the transposed tensors are walked in the order of
/// memory.
constexpr Tile wide_tile{512, 512, 2};
/// For longer rows. It is so small that all tensors' lines, for the tiles to its right, are on the way at
/// once, and yet fit in the few sets of the second cache that a pitch of a power of two leaves them.
constexpr Tile square_tile{square_side, square_side, 0};

/// A tile's copy in scratch memory is padded, to spread columns over the cache's sets.
constexpr int64_t tile_pitch = wide_tile.columns + 16;
constexpr int64_t tile_grain = 64;

Tile choose_tile(const Kernel& kernel, const Processor& processor, int64_t copies) {
  const int64_t rows = kernel.sizes[kernel.outer - 2], columns = kernel.sizes[kernel.outer - 1];
  const bool is_cached = numel(kernel.sizes) <= most_points_in_cache;
  if (!is_cached && columns > wide_tile.columns && rows >= square_side && copies != 0 &&
      suits_squares(kernel, processor))
    return square_tile;
  Tile tile = is_cached ? cached_tile : wide_tile;
  // The copies together should not outgrow the caches.
  while (tile.rows > tile_grain && tile.rows * copies > 2 * wide_tile.rows) tile.rows /= 2;
  return tile;
}

/// A matrix in memory whose rows are contiguous.
struct PitchedRows {
  Reg start;
  Reg pitch;  ///< Elements from one row to the next.
};

/// Swaps the off-diagonal blocks of every square of side 2, then 4, and so on.
void transpose_registers(Regs& rows) {
  const int side = static_cast<int>(rows.size());
  for (int block = 1; block < side; block *= 2) {
    std::vector<int64_t> upper(side), lower(side);
    for (int lane = 0; lane < side; ++lane) {
      upper[lane] = lane & block ? side + lane - block : lane;
      lower[lane] = upper[lane] + block;
    }
    for (int row = 0; row < side; ++row) {
      if (row & block) continue;
      const Reg a = rows[row], b = rows[row + block];
      rows[row] = pick_lanes(a, b, upper);
      rows[row + block] = pick_lanes(a, b, lower);
    }
  }
}

/// The columns of the square at the start of `from`, one to a vector of `side` lanes.
Regs load_transposed(Element element, const PitchedRows& from, int side) {
  Regs rows;
  Reg pointer = from.start;
  for (int row = 0; row < side; ++row) {
    if (row > 0) pointer = advance(pointer, element, from.pitch);
    rows.push_back(load(pointer, {element, side}));
  }
  transpose_registers(rows);
  return rows;
}

void write_transpose_function(Writer& w, Element element) {
  const int side = std::min(16, w.processor().vector_bytes() * 8 / bits_of(element));
  const PitchedRows from{w.named(Element::ptr, "%from"), w.named(Element::i64, "%from.pitch")};
  const PitchedRows to{w.named(Element::ptr, "%to"), w.named(Element::i64, "%to.pitch")};
  const Reg rows = w.named(Element::i64, "%rows"), columns = w.named(Element::i64, "%columns"),
            distance = w.named(Element::i64, "%distance");
  auto at = [&](const PitchedRows& m, const Reg& row, const Reg& column) {
    return advance(m.start, element, row * m.pitch + column);
  };

  // The later tile is in this strip or the next. Tiles that share lines take turns.
  auto prefetch_later_tile = [&](const Reg& top, const Reg& left) {
    const int sharing = std::min(side, 512 / (side * bits_of(element)));
    const Reg turn = from.pitch * ((left >> std::countr_zero<unsigned>(side)) & (sharing - 1));
    const Reg ahead =
        turn + select(left + distance < columns, distance, from.pitch * side + distance - columns);
    Reg pointer = advance(at(from, top, left), element, ahead);
    for (int row = 0; row < side; row += sharing) {
      if (row > 0) pointer = advance(pointer, element, from.pitch * sharing);
      prefetch(pointer);
    }
  };
  auto whole_tile = [&](const Reg& top, const Reg& left) {
    w.branch(distance != 0, [&] { prefetch_later_tile(top, left); });
    const Regs tile = load_transposed(element, {at(from, top, left), from.pitch}, side);
    Reg pointer = at(to, left, top);
    for (int row = 0; row < side; ++row) {
      if (row > 0) pointer = advance(pointer, element, to.pitch);
      store(pointer, tile[row]);
    }
  };
  auto edge_tile = [&](const Reg& top, const Reg& left) {
    const Reg bottom = math::at_most(top + side, rows), right = math::at_most(left + side, columns);
    w.loop("row", top, bottom, 1, [&](const Reg& row) {
      w.loop("column", left, right, 1,
             [&](const Reg& column) { store(at(to, column, row), load(at(from, row, column), {element})); });
    });
  };
  w.loop("top", 0, rows, side, [&](const Reg& top) {
    w.loop("left", 0, columns, side, [&](const Reg& left) {
      w.branch((top + side <= rows) & (left + side <= columns), [&] { whole_tile(top, left); },
               [&] { edge_tile(top, left); });
    });
  });
  w.statement("ret void");
}

/// Writes a call that copies `from`, of `rows` by `columns` elements, to `to` as its transpose. It
/// prefetches `lines_ahead` cache lines along the rows of `from`, unless that is 0.
void transpose(Element element, const PitchedRows& from, const PitchedRows& to, const Reg& rows,
               const Reg& columns, const Reg& lines_ahead) {
  Writer& w = *rows.writer;
  const std::string name = "@transpose." + RegType{element}.suffix();
  w.define(fmt::format("internal void {}(ptr %from, i64 %from.pitch, ptr %to, i64 %to.pitch, i64 %rows, "
                       "i64 %columns, i64 %distance)",
                       name),
           [&] { write_transpose_function(w, element); });
  const Reg distance = lines_ahead * (512 / bits_of(element));
  w.statement(fmt::format("call void {}({}, {}, {}, {}, {}, {}, {})", name, from.start.typed(),
                          from.pitch.typed(), to.start.typed(), to.pitch.typed(), rows.typed(),
                          columns.typed(), distance.typed()));
}

/// A transposed operand or result: the box in its own memory, and a copy of that.
struct Staged {
  int instr;
  PitchedRows memory, copy;
};

/// A kernel's tile. It reaches the source only through parameters and cuts.
using TileFormula = std::function<Tile(const Kernel&)>;

/// Gives instruction i a copy of the box in place of its own memory.
Staged stage(Loops& loops, int i, const TileFormula& tile) {
  Accessor& access = loops.access;
  const int across = loops.kernel.outer - 1, down = across - 1;
  const DType dtype = loops.kernel.body[i].dtype;
  const auto bytes = [=](const Kernel& k) {
    return std::min(tile(k).rows, k.sizes[down]) * tile_pitch * size_of(dtype);
  };
  loops.w.name_after("tile");
  access.indices[down] = access.begin(down);
  access.indices[across] = access.begin(across);
  const Staged staged{
      i,
      {access.address(i), access.stride(i, across)},
      {access.scratch(fmt::format("v{}.tile", i), bytes), loops.w.constant(Element::i64, tile_pitch)}};
  access.indices[down] = access.indices[across] = {};
  Shape strides(loops.kernel.sizes.size(), 0);
  strides[down] = tile_pitch;
  strides[across] = 1;
  const Reg corner = access.begin(down) * tile_pitch + access.begin(across);
  access.redirect(i, advance(staged.copy.start, stored_element_of(dtype), -corner), strides);
  return staged;
}

/// The rows of any box whose transposed tensors are in their copies.
void write_tile(Loops& loops, const TileFormula& tile) {
  Accessor& access = loops.access;
  const int across = loops.kernel.outer - 1, down = across - 1;
  const auto step = [&] {
    for (const int i : loops.kernel.whole_body()) {
      const Instr& instr = loops.kernel.body[i];
      if (instr.code != Code::load || instr.at.strides[down] == 0) continue;
      const auto ahead = [=](const Kernel& k) { return k.body[i].at.strides[down] * tile(k).rows_ahead; };
      access.prefetch(i, access.parameter(fmt::format("v{}.ahead", i), ahead));
    }
    loops.body.run();
  };
  loops.outer(
      across, [&] { loops.aligned_vectors(across, access.begin(across), access.end(across), step); }, down);
}

// The smallest tile, for long rows in main memory. Its rows are too short to afford the tests for a head and
// a tail, and each step asks for its share of the tiles to the right.

/// Asks for the elements of the tensors that are not transposed, each of `distances` columns ahead.
void prefetch_rows(Loops& loops, std::initializer_list<int> distances) {
  const int down = loops.kernel.outer - 2;
  for (const int i : loops.kernel.whole_body()) {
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

/// The rows of a box that is `square_side` wide, and whose transposed tensors are in their copies.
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
    loops.body.run();
  };
  const auto whole_row = [&] {
    const Reg begin = access.begin(across);
    access.lanes = {across, loops.width, loops.unroll};
    if (loops.width * loops.unroll == square_side)
      loops.body.inside(across, begin, step);
    else
      loops.whole_vectors(across, begin, begin + square_side, {}, without_carried(step));
    access.lanes = {};
  };
  loops.outer(across, whole_row, down);
}

/// Whether the kernel is light, and has one transposed tensor, an operand of which a vector is 16 elements
/// and a cache line.
bool fits_registers(const Loops& loops, const std::vector<Staged>& staged) {
  if (staged.size() != 1) return false;
  const Instr& instr = loops.kernel.body[staged[0].instr];
  return instr.code == Code::load && size_of(instr.dtype) == 4 && loops.width * 4 == line_bytes &&
         loops.choices.is_bound_by_memory;
}

/// A whole square of a kernel that fits the registers, with no copy, whose stores would queue behind those to
/// main memory.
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
        loops.body.compute();
        access.lanes = {across, side};
        loops.body.inside(across, access.begin(across) + left, [&] {
          prefetch_rows(loops, distances);
          prefetch_transposed(loops, operand,
                              advance(share, element, operand.memory.pitch * (row / 2) + row % 2 * side),
                              distances);
          loops.body.value(operand.instr) = rows[row];
          loops.body.run();
        });
        access.lanes = {};
      });
    }
  };
  loops.w.loop("left", 0, square_side, side, [&](const Reg& left) {
    loops.w.loop("top", 0, square_side, side, [&](const Reg& top) { block(top, left); });
  });
}

}  // namespace

void write_tiled(Loops& loops) {
  const Kernel& kernel = loops.kernel;
  Accessor& access = loops.access;
  const int across = kernel.outer - 1, down = across - 1;
  if (down < 0 || loops.choices.short_row != 0) return write_pointwise(loops);

  std::vector<int> transposed;
  for (const int i : kernel.whole_body()) {
    const Instr& instr = kernel.body[i];
    if (instr.is_access() && instr.is_direct() && instr.at.strides[down] == 1 &&
        !access.has_short_stride(i, across))
      transposed.push_back(i);
  }
  const TileFormula tile = [processor = loops.w.processor(), copies = std::ssize(transposed)](
                               const Kernel& k) { return choose_tile(k, processor, copies); };
  // The next square must be the one to the right, and not that of the next matrix.
  for (int axis = 0; axis < down; ++axis)
    loops.source.axes[axis].longest = [=](const Kernel& k) {
      return tile(k).is_square() ? 1 : k.sizes[axis];
    };
  loops.source.axes[down] = {tile_grain, [=](const Kernel& k) { return tile(k).rows; }};
  loops.source.axes[across] = {tile_grain, [=](const Kernel& k) { return tile(k).columns; }};

  loops.outer(down, [&] {
    std::vector<Staged> staged;
    for (const int i : transposed) staged.push_back(stage(loops, i, tile));
    const Reg rows = access.end(down) - access.begin(down),
              columns = access.end(across) - access.begin(across);
    const auto through_copies = [&](const std::function<void()>& write) {
      const Reg lines_ahead =
          access.parameter("lines.ahead", [=](const Kernel& k) { return tile(k).is_square() ? 0 : 4; });
      for (const auto& [i, memory, copy] : staged)
        if (kernel.body[i].code == Code::load)
          transpose(stored_element_of(kernel.body[i].dtype), memory, copy, columns, rows, lines_ahead);
      write();
      for (const auto& [i, memory, copy] : staged)
        if (kernel.body[i].code == Code::store)
          transpose(stored_element_of(kernel.body[i].dtype), copy, memory, rows, columns, lines_ahead);
    };
    const auto any_tile = [&] { write_tile(loops, tile); };
    if (staged.empty() || !suits_squares(kernel, loops.w.processor())) return through_copies(any_tile);

    const Reg side = access.parameter("square.side",
                                      [=](const Kernel& k) { return tile(k).is_square() ? square_side : 0; });
    if (fits_registers(loops, staged))
      loops.w.branch((columns == side) & (rows == side), [&] { write_square_in_registers(loops, staged[0]); },
                     [&] { through_copies(any_tile); });
    else
      through_copies(
          [&] { loops.w.branch(columns == side, [&] { write_square(loops, staged); }, any_tile); });
  });
}

}  // namespace braze::detail::cpu
