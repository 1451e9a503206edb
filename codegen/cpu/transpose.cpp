#include "codegen/cpu/transpose.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/cpu/access.h"
#include "codegen/cpu/math.h"

namespace braze::detail::cpu {
namespace {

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

void write_function(Writer& w, Element element) {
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

}  // namespace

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

void transpose(Element element, const PitchedRows& from, const PitchedRows& to, const Reg& rows,
               const Reg& columns, const Reg& lines_ahead) {
  Writer& w = *rows.writer;
  const std::string name = "@transpose." + RegType{element}.suffix();
  w.define(fmt::format("internal void {}(ptr %from, i64 %from.pitch, ptr %to, i64 %to.pitch, i64 %rows, "
                       "i64 %columns, i64 %distance)",
                       name),
           [&] { write_function(w, element); });
  const Reg distance = lines_ahead * (512 / bits_of(element));
  w.statement(fmt::format("call void {}({}, {}, {}, {}, {}, {}, {})", name, from.start.typed(),
                          from.pitch.typed(), to.start.typed(), to.pitch.typed(), rows.typed(),
                          columns.typed(), distance.typed()));
}

}  // namespace braze::detail::cpu
