// The pointwise schedule.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/loops.h"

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
  for (const int i : loops.body.all()) {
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
  const int last = loops.kernel.outer - 1;
  loops.source.axes[last].grain = loops.choices.short_row;
  loops.outer(last, [&] {
    loops.access.lanes = {last, loops.choices.short_row};
    loops.body.inside(last, {}, step);
    loops.access.lanes = {};
  });
}

}  // namespace

void write_pointwise(Loops& loops) {
  const int last = loops.kernel.outer - 1;
  auto step = [&] { loops.body.run(loops.body.all()); };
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
