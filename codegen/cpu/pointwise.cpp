// The pointwise schedule.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/math.h"

namespace braze::detail::cpu {
namespace {

/// Asks main memory for the operands of a later step along the last axis.
// Within the caches, the processor's own prefetching is the better for a light body. It falls behind on main
// memory, where arithmetic fills the queues, and on many pieces of a row side by side, which therefore fetch
// the next row in the order of memory.
void prefetch_operands(Loops& loops) {
  // With more accesses than this, a step is long enough for its loads to overlap by themselves.
  constexpr int most_prefetching_accesses = 32;
  constexpr int least_cost_per_access = 6;
  const Kernel& kernel = loops.kernel;
  Accessor& access = loops.access;
  const int64_t accesses = std::ranges::count_if(kernel.body, &Instr::is_access);
  if (access.lanes.mask || accesses > most_prefetching_accesses) return;
  const bool is_heavy = cost_of(kernel) >= least_cost_per_access * accesses;
  for (const int i : kernel.whole_body()) {
    const Instr& load = kernel.body[i];
    if (!is_streamed(load, kernel.outer - 1)) continue;
    const RowPieces pieces = loops.choices.pieces[i];
    const int64_t near = bytes_ahead / size_of(load.dtype), step = int64_t{loops.width} * loops.unroll;
    if (pieces.count > 1) {
      const Reg ahead = access.parameter(fmt::format("v{}.ahead", i), [=](const Kernel& k) {
        return std::max(pieces.count * k.sizes.back(), near) + pieces.before * (step - k.sizes.back());
      });
      access.prefetch(i, ahead + access.indices.back() * (pieces.count - 1));
    } else if (loops.choices.is_bound_by_memory) {
      access.prefetch(i, bytes_just_ahead / size_of(load.dtype));
    } else if (is_heavy) {
      access.prefetch(i, near);
    }
  }
}

/// Each row is one vector of just its length: its indices are scalars, and nothing needs a mask.
void write_row_by_row(Loops& loops, const std::function<void()>& step) {
  const int last = loops.last;
  loops.source.axes[last].grain = loops.choices.short_row;
  loops.outer(last, [&] {
    loops.access.lanes = {last, loops.choices.short_row};
    loops.body.inside(last, {}, step);
    loops.access.lanes = {};
  });
}

/// Nothing of a stencil's interior may be hoisted out of the row: at an edge, its loads would be out of
/// bounds.
void write_interior(Loops& inside, const Regs& indices, const Reg& begin, const Reg& end, int axis = 0) {
  if (axis < inside.last)
    return inside.body.inside(axis, indices[axis],
                              [&] { write_interior(inside, indices, begin, end, axis + 1); });
  inside.body.compute();
  inside.whole_vectors(axis, begin, end, {}, without_carried([&] { inside.body.run(); }));
}

/// Each row is whole steps of the interior's body, which has no masks, and masked vectors on both sides.
void write_stencil(Loops& edges) {
  const Kernel interior = interior_of(edges.kernel, edges.choices.interior);
  Loops inside(interior, edges.choices, edges.choices.interior_unroll, edges.w, edges.source);
  Accessor& access = edges.access;
  const auto low = [&](int axis) {
    return access.parameter(fmt::format("inside{}.begin", axis),
                            [axis](const Kernel& k) { return interior_range(k, axis).first; });
  };
  const auto high = [&](int axis) {
    return access.parameter(fmt::format("inside{}.end", axis),
                            [axis](const Kernel& k) { return interior_range(k, axis).last + 1; });
  };
  const int last = edges.last;
  const int64_t step = edges.source.axes[last].grain = int64_t{inside.width} * inside.unroll;
  edges.outer(last, [&] {
    edges.w.name_after("inside");
    const Reg begin = access.begin(last), end = access.end(last);
    // Starting at a whole vector keeps the stores aligned.
    const Reg first =
        math::at_most(math::at_least((low(last) + (inside.width - 1)) & -inside.width, begin), end);
    Reg length = math::at_least(math::at_most(high(last), end) - first, 0) & -step;
    for (int axis = 0; axis < last; ++axis)
      length = select((access.indices[axis] >= low(axis)) & (access.indices[axis] < high(axis)), length, 0);

    // One loop body serves both sides, and the row is written from left to right.
    edges.w.loop("side", 0, 2, 1, [&](const Reg& side) {
      const Reg is_left = side == 0;
      edges.masked_vectors(last, select(is_left, begin, first + length), select(is_left, first, end), {},
                           without_carried([&] { edges.body.run(); }));
      edges.w.branch(is_left & (length > 0),
                     [&] { write_interior(inside, access.indices, first, first + length); });
    });
  });
}

}  // namespace

void write_pointwise(Loops& loops) {
  const int last = loops.last;
  auto step = [&] { loops.body.run(); };
  if (loops.choices.is_row_by_row) return write_row_by_row(loops, step);
  if (loops.choices.short_row != 0) return loops.outer(last - 1, [&] { loops.short_rows(last - 1, step); });
  if (!loops.choices.interior.empty()) return write_stencil(loops);
  loops.source.axes[last].grain = int64_t{loops.width} * loops.unroll;
  loops.outer(last, [&] {
    loops.aligned_vectors(last, loops.access.begin(last), loops.access.end(last), [&] {
      prefetch_operands(loops);
      step();
    });
  });
}

}  // namespace braze::detail::cpu
