// The kernels of a nest that sweeps its rows several times, where those are too long to stay in registers.
// Each sweep is a reduction of its own, which can be split to fill the machine, and hands its results to the
// later ones in scratch memory.

#include <algorithm>
#include <utility>

#include "codegen/schedule/exponentials.h"

namespace braze::detail {
namespace {

/// The most points of a chunk that finds its maximum and then sums: they stay in a few registers a thread.
constexpr int64_t longest_kept_row_chunk = 4096, longest_kept_column_chunk = 256;

int64_t kept_chunk_length(const Kernel& kernel, const Machine& machine) {
  const int64_t longest = kernel.lanes_are_inner() ? longest_kept_row_chunk : longest_kept_column_chunk;
  return std::min(chunk_length(kernel, machine),
                  chunk_length_for(kernel, ceil_div(kernel.inner_points(), longest)));
}

/// The effects that happen at inner points, or the others.
std::vector<bool> effects_of(const Nest& nest, bool inner) {
  const std::vector<uint64_t> varying = varying_axes(nest);
  std::vector<bool> effects;
  for (size_t i = 0; i < nest.body.size(); ++i)
    effects.push_back(nest.body[i].is_effect() && (varying[i] >> nest.outer != 0) == inner);
  return effects;
}

/// For each instruction, whether it needs no more than the first sweep, which also takes `exponentials`.
std::vector<bool> known_after_first_sweep(const Nest& nest, const std::vector<ExponentialSum>& exponentials) {
  const std::vector<int> depth = sweeps_needed(nest);
  std::vector<bool> known(nest.body.size(), true);
  for (int i = 0; i < std::ssize(nest.body); ++i) {
    for_each_use(nest.body[i], [&](int used) { known[i] = known[i] && known[used]; });
    if (nest.body[i].code == Code::reduce)
      known[i] = depth[i] == 1 || std::ranges::count(exponentials, i, &ExponentialSum::sum) > 0;
  }
  return known;
}

/// Takes the first sweep out of `rest`, with what it lets happen once for a row.
Kernel take_first_sweep(Kernel& rest, const std::vector<bool>& known, Stages& stages) {
  const auto overwrites = [&](const Instr& store) {
    return store.code == Code::store && std::ranges::any_of(rest.body, [&](const Instr& load) {
             return load.code == Code::load && load.slot == store.slot;
           });
  };
  std::vector<bool> early = effects_of(rest, /*inner=*/false), late(rest.body.size());
  for (size_t i = 0; i < rest.body.size(); ++i) {
    early[i] = early[i] && known[i] && !overwrites(rest.body[i]);
    late[i] = rest.body[i].is_effect() && !early[i];
  }
  Kernel sweep = rest;
  Linear own{0, contiguous_strides(Shape(rest.sizes.begin(), rest.sizes.begin() + rest.outer))};
  own.strides.resize(rest.sizes.size());
  for (int i = static_cast<int>(rest.body.size()); i-- > 0;) {
    if (!late[i]) continue;
    Instr& instr = rest.body[i];
    if (instr.code == Code::reduce && known[i]) {
      const int slot = stages.scratch(instr.name, instr.dtype, rest.outer_points()).slot;
      instr = {.code = Code::load, .dtype = instr.dtype, .slot = slot, .at = own, .name = instr.name};
      Draft(sweep).store(instr, i);
    }
    for_each_use(instr, [&](int used) { late[used] = true; });
  }
  early.resize(sweep.body.size(), true);
  keep_only(sweep, std::move(early));
  keep_only(rest, std::move(late));
  return sweep;
}

}  // namespace

void schedule_long_rows(Kernel kernel, Stages& stages) {
  while (passes(kernel, Reuse::recompute).size() > 2) {
    const int64_t length = kept_chunk_length(kernel, stages.machine);
    const bool rescales = length < kernel.sizes[kernel.outer] && !exponential_sums(kernel).empty();
    const std::vector<bool> known =
        known_after_first_sweep(kernel, rescales ? exponential_sums(kernel) : std::vector<ExponentialSum>());
    Kernel sweep = take_first_sweep(kernel, known, stages);
    if (rescales)
      add_split(sweep, length, exponential_sums(sweep), stages);
    else
      schedule_plain(std::move(sweep), stages);
  }
  if (kernel.has(Code::reduce)) return schedule_plain(std::move(kernel), stages);
  for (const bool inner : {true, false}) {
    Nest points = kernel;
    keep_only(points, effects_of(kernel, inner));
    if (!inner) std::fill(points.sizes.begin() + points.outer, points.sizes.end(), 1);
    points.outer = static_cast<int>(points.sizes.size());
    if (!points.body.empty()) schedule_plain(std::move(points), stages);
  }
}

}  // namespace braze::detail
