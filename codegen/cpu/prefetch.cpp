// What a pointwise kernel asks main memory for ahead of time.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/loops.h"

namespace braze::detail::cpu {
namespace {

/// With more accesses than this, a step is long enough for its loads to overlap by themselves.
constexpr int most_prefetching_accesses = 32;

/// The loads that take the consecutive pieces of a row, as those of a `chunk` do.
struct Pieces {
  int64_t count, before;
};

Pieces pieces_around(const Kernel& kernel, const Instr& load) {
  const auto is_loaded = [&](int64_t pieces_on) {
    return std::ranges::any_of(kernel.body, [&](const Instr& other) {
      return other.code == Code::load && other.slot == load.slot && other.at.strides == load.at.strides &&
             other.at.offset == load.at.offset + pieces_on * kernel.sizes.back();
    });
  };
  int64_t before = 0, after = 0;
  while (is_loaded(-before - 1)) ++before;
  while (is_loaded(after + 1)) ++after;
  return {before + 1 + after, before};
}

}  // namespace

bool is_streamed(const Instr& instr, int axis) {
  return instr.code == Code::load && instr.at.strides[axis] == 1 &&
         std::ranges::count(instr.at.strides, 0) == 0;
}

// Within the caches, the processor's own prefetching is the better for a light body. It falls behind on main
// memory, where arithmetic fills the queues, and on many pieces of a row side by side, which therefore fetch
// the next row in the order of memory.
void prefetch_operands(Loops& loops) {
  constexpr int least_cost_per_access = 6;
  const Kernel& kernel = loops.kernel;
  Access& access = loops.access;
  const int64_t accesses = std::ranges::count_if(kernel.body, &Instr::is_access);
  if (access.lanes.mask || accesses > most_prefetching_accesses) return;
  const bool is_waiting = is_bound_by_memory(kernel),
             is_heavy = cost_of(kernel) >= least_cost_per_access * accesses;
  for (const int i : loops.body.all()) {
    const Instr& load = kernel.body[i];
    if (!is_streamed(load, kernel.outer - 1)) continue;
    const auto [count, before] = pieces_around(kernel, load);
    const int64_t length = kernel.sizes.back(), near = bytes_ahead / size_of(load.dtype);
    if (count > 1) {
      const int64_t ahead =
          std::max(count * length, near) + before * (int64_t{loops.width} * loops.unroll - length);
      access.prefetch(
          i, access.parameter(fmt::format("v{}.ahead", i), ahead) + access.indices.back() * (count - 1));
    } else if (is_waiting) {
      access.prefetch(i, bytes_just_ahead / size_of(load.dtype));
    } else if (is_heavy) {
      access.prefetch(i, near);
    }
  }
}

}  // namespace braze::detail::cpu
