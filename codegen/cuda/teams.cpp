#include "codegen/cuda/teams.h"

#include <bit>

namespace braze::detail::cuda {
namespace {

constexpr int small_block = 128, usual_block = 256, large_block = 512;
/// Of a multiprocessor's 65,536 registers, a block may fill half with kept values.
constexpr int64_t most_kept_words = 32768;
constexpr int64_t most_kept_words_per_thread = 64, most_unrolled_code = 24000;
/// How many items a member takes if it can choose. Without a reduction, a team shares only its row's values.
constexpr int64_t row_steps = 4, column_steps = 8, steps_without_reduction = 16;
constexpr int sector_bytes = 32;
/// An H100 has this many multiprocessors. A kernel with fewer blocks leaves some idle.
constexpr int64_t multiprocessors = 132, fewest_points_to_spread = 1 << 16;

int64_t power_of_two(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

Lanes choose_lanes(const Kernel& kernel) {
  const int axis = kernel.lane_axis();
  if (kernel.chunks && axis == 0) return Lanes{axis};  // Its lanes would walk chunks of different lengths.
  Lanes lanes = vector_lanes(kernel, axis, kernel.whole_body());
  if (kernel.schedule == Schedule::row) lanes = peeled_lanes(kernel, lanes);
  if (kernel.chunks && axis == kernel.outer && kernel.chunks->total % lanes.count != 0) lanes.ragged = true;
  // The first axis always has its tail, so that one source serves every batch.
  if (axis == 0 && lanes.count > 1) lanes.ragged = true;
  return lanes;
}

/// The most registers that are kept for one inner item from any pass to the next.
int64_t kept_words(const Kernel& kernel, const std::vector<Pass>& passes, const Lanes& lanes) {
  std::vector<size_t> last_use(kernel.body.size());
  for (size_t p = 0; p < passes.size(); ++p) {
    for (const int i : passes[p].loop) {
      for (const int operand : kernel.body[i].operands) last_use[operand] = p;
      if (kernel.body[i].mask >= 0) last_use[kernel.body[i].mask] = p;
    }
  }
  const std::vector<bool> differs = differs_by_lane(kernel, lanes);
  std::vector<int64_t> words(passes.size());
  for (size_t p = 0; p < passes.size(); ++p)
    for (const int i : passes[p].kept)
      for (size_t held = p; held < last_use[i]; ++held)
        words[held] += words_of(kernel.body[i].dtype) * (differs[i] ? lanes.count : 1);
  return *std::max_element(words.begin(), words.end());
}

/// The bytes of shared memory that each warp of a team needs for its partial results.
int64_t partial_bytes(const Kernel& kernel, const Teams& teams) {
  int64_t bytes = 0;
  for (const Instr& instr : kernel.body)
    if (instr.code == Code::reduce) bytes += size_of(instr.dtype);
  return bytes * teams.abreast * (teams.lanes.axis < kernel.outer ? teams.lanes.count : 1);
}

/// The fewest teams abreast whose accesses fill whole sectors.
int fewest_abreast(const Kernel& kernel, const Lanes& lanes) {
  int widest = 1;
  for (const Instr& instr : kernel.body)
    if (instr.code == Code::load) widest = std::max(widest, size_of(instr.dtype));
  return std::max(1, sector_bytes / (widest * lanes.count));
}

/// How many of `items` each member takes. Each doubling of the length has one bucket, or two where a wasted
/// step would hold registers.
int64_t steps_for(int64_t items, int64_t members, bool holds_registers) {
  const int64_t steps = ceil_div(items, members);
  const int64_t grain = std::max<int64_t>(1, power_of_two(steps) / (holds_registers ? 4 : 1));
  return ceil_div(steps, grain) * grain;
}

/// The groups of a block take the rows of its band in turn, and each member sums the columns of its items.
Teams plan_bands(const Kernel& kernel) {
  // Of the 255 registers that a thread of a usual block may have.
  constexpr int64_t most_held_words = 160;
  Teams teams{choose_lanes(kernel)};
  const int64_t items = teams.lanes.items(kernel), rounded = power_of_two(items);
  teams.members = static_cast<int>(
      std::clamp<int64_t>(rounded / row_steps, std::min<int64_t>(warp_size, rounded), usual_block));
  teams.steps = static_cast<int>(steps_for(items, teams.members, true));
  int64_t summed = 0;
  for (const Instr& instr : kernel.body)
    summed += instr.accumulates ? words_of(instr.dtype) * teams.lanes.count : 0;
  // The groups join their sums of one item at a time in shared memory.
  const bool can_join =
      4 * summed * usual_block + usual_block / warp_size * partial_bytes(kernel, teams) <= shared_bytes_limit;
  teams.groups = (can_join ? usual_block : std::max(teams.members, warp_size)) / teams.members;
  teams.passes = passes(kernel, Reuse::keep);
  if ((kept_words(kernel, teams.passes, teams.lanes) + summed) * teams.steps > most_held_words)
    teams.passes = passes(kernel, Reuse::recompute);
  return teams;
}

}  // namespace

Teams plan_teams(const Kernel& kernel) {
  if (kernel.band_rows > 0) return plan_bands(kernel);
  Teams teams{choose_lanes(kernel)};
  const Lanes& lanes = teams.lanes;
  const bool is_row = kernel.schedule == Schedule::row;
  const int64_t lane_items = ceil_div(kernel.sizes[lanes.axis], lanes.count);
  const int64_t items =
      is_row ? kernel.inner_points() / kernel.sizes[lanes.axis] * lane_items : kernel.inner_points();
  const int64_t rounded = power_of_two(items);
  // A kernel that is too small to fill the GPU anyway keeps the source of a large one.
  const bool can_fill = numel(kernel.sizes) >= fewest_points_to_spread;
  const int64_t team_count =
      is_row ? kernel.outer_points() : kernel.outer_points() / kernel.sizes[lanes.axis] * lane_items;
  const auto leaves_idle = [&] {
    return can_fill && ceil_div(team_count, int64_t{teams.abreast} * teams.groups) < multiprocessors;
  };
  // Rows of few columns take few teams abreast, but a lone outer axis may be a small batch.
  const bool may_narrow = can_fill || kernel.outer > 1;
  if (!is_row)
    teams.abreast =
        static_cast<int>(std::min<int64_t>(warp_size, may_narrow ? power_of_two(lane_items) : warp_size));
  // Each remedy goes all the way at once, so that it makes one more variant of the source and not several.
  if (leaves_idle()) teams.abreast = std::min(teams.abreast, 2 * fewest_abreast(kernel, lanes));

  teams.passes = passes(kernel, Reuse::keep);
  int64_t kept = kept_words(kernel, teams.passes, lanes);
  // Longer columns fit in the registers of a block that takes fewer of them.
  int abreast = teams.abreast;
  while (kept * rounded * abreast > most_kept_words && abreast > fewest_abreast(kernel, lanes)) abreast /= 2;
  const bool fits = kept * rounded * abreast <= most_kept_words;
  if (fits) teams.abreast = abreast;

  const int64_t usual_steps = is_row ? row_steps : column_steps;
  const bool reduces = kernel.has(Code::reduce);
  const int64_t fewest = std::min<int64_t>(warp_size / teams.abreast, rounded);
  int64_t members = std::clamp<int64_t>(rounded / (reduces ? usual_steps : steps_without_reduction), fewest,
                                        usual_block / teams.abreast);
  if (fits && kept * (rounded / members) > most_kept_words_per_thread)
    members = std::min<int64_t>(rounded, large_block / teams.abreast);
  while (members > fewest &&
         members * teams.abreast / warp_size * partial_bytes(kernel, teams) > shared_bytes_limit)
    members /= 2;
  teams.members = static_cast<int>(members);
  if (teams.warps() == 1) teams.groups = small_block / (teams.members * teams.abreast);
  if (leaves_idle()) teams.groups = std::max(1, teams.groups * warp_size / small_block);

  const int64_t steps = steps_for(items, members, kept > 0);
  const bool compact = steps * lanes.count * code_size(kernel, kernel.whole_body()) <= most_unrolled_code;
  const bool keeps = kept > 0 && fits && kept * steps <= 2 * most_kept_words_per_thread;
  if (steps == 1 || (compact && (keeps || (kept == 0 && steps <= usual_steps))))
    // The item that a skew adds to each row gets a step of its own, and not a larger bucket.
    teams.steps = static_cast<int>(
        lanes.skew ? std::max(steps, ceil_div(items / lane_items * lanes.items(kernel), members)) : steps);
  else
    teams.passes = passes(kernel, Reuse::recompute);
  return teams;
}

}  // namespace braze::detail::cuda
