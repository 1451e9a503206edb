// The pointwise schedule.

#include "codegen/cpu/loops.h"

namespace braze::detail::cpu {
namespace {

/// Whether it gathers rows that fit in a vector, such as positions in space, and does little with them.
bool gathers_short_rows(const Loops& loops) {
  constexpr int most_cost = 120;
  const Kernel& kernel = loops.kernel;
  const size_t last = kernel.sizes.size() - 1;
  if (last == 0 || kernel.sizes[last] > loops.width || kernel.sizes[last - 1] < many_rows ||
      cost_of(kernel) > most_cost)
    return false;
  const std::vector<uint64_t> varying = varying_axes(kernel);
  bool gathers = false;
  for (const Instr& instr : kernel.body) {
    for (const Indirect& term : instr.indirect) {
      if (instr.code != Code::load || varying[term.index] >> last != 0) return false;
      gathers = true;
    }
  }
  return gathers;
}

/// Each row is one vector of just its length: its indices are scalars, and nothing needs a mask.
void write_row_by_row(Loops& loops, const std::function<void()>& step) {
  const int last = loops.kernel.outer - 1;
  const int64_t length = loops.program.cuts[last].grain = loops.kernel.sizes[last];
  loops.outer(last, [&] {
    loops.access.lanes = {last, static_cast<int>(length)};
    loops.body.inside(last, {}, step);
    loops.access.lanes = {};
  });
}

}  // namespace

void write_pointwise(Loops& loops) {
  const int last = loops.kernel.outer - 1;
  auto step = [&] { loops.body.run(loops.body.all()); };
  if (gathers_short_rows(loops)) return write_row_by_row(loops, step);
  if (loops.has_short_rows()) return loops.outer(last - 1, [&] { loops.short_rows(last - 1, step); });
  if (write_stencil(loops)) return;
  loops.program.cuts[last].grain = int64_t{loops.width} * loops.unroll;
  loops.outer(last, [&] {
    loops.aligned_vectors(last, loops.access.begin(last), loops.access.end(last), [&] {
      prefetch_operands(loops);
      step();
    });
  });
}

}  // namespace braze::detail::cpu
