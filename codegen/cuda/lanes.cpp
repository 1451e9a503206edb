#include "codegen/cuda/lanes.h"

#include <ranges>
#include <utility>

namespace braze::detail::cuda {
namespace {

constexpr int vector_bytes = 16;

/// Whether `at` runs through one aligned block of `count` numbers, up or down, as the lanes go by.
bool fills_aligned_block(const Kernel& kernel, Linear at, const Lanes& lanes, int count) {
  const int64_t stride = at.strides[lanes.axis];
  if (lanes.spacing != 1 || (stride != 1 && (stride != -1 || lanes.skew))) return false;
  if (lanes.skew) at.add(kernel.body[*lanes.skew].at, -1);
  for (int axis = 0; axis < kernel.sizes.size(); ++axis)
    if (axis != lanes.axis && kernel.sizes[axis] > 1 && at.strides[axis] % count != 0) return false;
  return (at.offset + (stride < 0)) % count == 0;
}

/// The accesses that move along `axis` and make up most of the traffic: not a broadcast bias.
std::vector<int> large_accesses(const Kernel& kernel, int axis, const std::vector<int>& instructions) {
  std::vector<int> accesses;
  int64_t most = 0;
  for (const int i : instructions) {
    const Instr& instr = kernel.body[i];
    if (!instr.is_access() || instr.at.strides[axis] == 0 || (instr.accumulates && kernel.band_rows > 0))
      continue;
    accesses.push_back(i);
    most = std::max(most, instr.at.points(kernel.sizes));
  }
  std::erase_if(accesses, [&](int i) { return kernel.body[i].at.points(kernel.sizes) * 4 <= most; });
  return accesses;
}

bool is_vector_access(const Kernel& kernel, const Instr& access, const Lanes& lanes,
                      const std::vector<bool>& differs) {
  if (!access.is_access() || lanes.count == 1 || access.accumulates ||
      (access.mask >= 0 && differs[access.mask]))
    return false;
  if (access.code == Code::store && access.at.strides[lanes.axis] < 0) return false;
  const int size = size_of(access.dtype), count = std::min(lanes.count, vector_bytes / size);
  for (const Indirect& term : access.indirect)
    if (differs[term.index] || term.stride % count != 0) return false;
  return kernel.buffers[access.slot].alignment >= count * size &&
         fills_aligned_block(kernel, access.at, lanes, count);
}

/// If `load` reads what the load `other` does a few adjacent lanes away, how many further on; else 0.
int lane_shift(const Instr& load, const Instr& other, const Lanes& lanes) {
  const int64_t distance = load.at.offset - other.at.offset;
  const bool is_near = load.is_direct() && other.is_direct() && load.slot == other.slot &&
                       load.at.strides == other.at.strides && load.at.strides[lanes.axis] == 1 &&
                       lanes.spacing == 1 && std::abs(distance) < lanes.count;
  return is_near ? static_cast<int>(distance) : 0;
}

std::vector<Lanes> axes_between(int first, int end, const Lanes& lanes) {
  std::vector<Lanes> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis == lanes.axis ? lanes : Lanes{axis});
  return axes;
}

}  // namespace

std::vector<Lanes> outer_axes(const Kernel& kernel, const Lanes& lanes) {
  return axes_between(0, kernel.outer, lanes);
}

std::vector<Lanes> inner_axes(const Kernel& kernel, const Lanes& lanes) {
  return axes_between(kernel.outer, static_cast<int>(kernel.sizes.size()), lanes);
}

Formula items_in(std::vector<Lanes> axes) {
  return [axes = std::move(axes)](const Kernel& kernel) {
    int64_t count = 1;
    for (const Lanes& lanes : axes) count *= lanes.items(kernel);
    return count;
  };
}

LanePlan::LanePlan(const Kernel& kernel, const Lanes& lanes)
    : lanes(lanes), differs(differs_by_lane(kernel, lanes)) {
  for (const Instr& instr : kernel.body) is_vector.push_back(is_vector_access(kernel, instr, lanes, differs));
  const std::vector<int> loads =
      kernel.select(kernel.whole_body(), [](const Instr& i) { return i.code == Code::load; });
  for (const int load : loads)
    for (const int other : loads)
      if (const int shift = is_vector[other] ? lane_shift(kernel.body[load], kernel.body[other], lanes) : 0)
        neighbours.push_back({load, other, shift});
}

std::vector<bool> differs_by_lane(const Kernel& kernel, const Lanes& lanes) {
  std::vector<bool> differs(kernel.body.size());
  if (lanes.count == 1) return differs;
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    bool result = false;
    for_each_use(instr, [&](int used) { result = result || differs[used]; });
    if (!instr.at.strides.empty() && instr.at.strides[lanes.axis] != 0) result = true;
    if (instr.code == Code::within && instr.indirect.empty() && !lanes.skew &&
        instr.limit % lanes.count == 0 && fills_aligned_block(kernel, instr.at, lanes, lanes.count))
      result = false;
    if (instr.code == Code::reduce) result = lanes.axis < kernel.outer;
    differs[i] = result || instr.code == Code::scan || instr.accumulates;
  }
  return differs;
}

bool is_straddling_load(const Kernel& kernel, const Instr& load, const Lanes& lanes) {
  // It also reads its neighbours' elements, which they must not be writing.
  return lanes.skew && load.code == Code::load && load.is_direct() && load.at.strides[lanes.axis] == 1 &&
         !kernel.buffers[load.slot].written && lanes.count * size_of(load.dtype) >= 4;
}

Lanes vector_lanes(const Kernel& kernel, int axis, const std::vector<int>& instructions) {
  const std::vector<int> accesses = large_accesses(kernel, axis, instructions);
  int widest = accesses.empty() ? vector_bytes : 1;
  for (const int i : accesses) widest = std::max(widest, size_of(kernel.body[i].dtype));
  // Wider lanes would give the narrow dtypes 128 bits too, but leave gaps between the threads of a warp in
  // each access to the wide ones.
  Lanes lanes{axis, std::min(vector_bytes / widest, affordable_lanes(kernel, instructions))};
  for (; lanes.count > 1; lanes.count /= 2) {
    const LanePlan plan(kernel, lanes);
    const auto is_served = [&](int i) {
      return plan.is_vector[i] || std::ranges::any_of(plan.neighbours, [&](const LanePlan::Neighbour& it) {
               return it.load == i && std::ranges::count(accesses, it.other) > 0;
             });
    };
    if (std::all_of(accesses.begin(), accesses.end(), is_served)) break;
  }
  lanes.ragged = kernel.sizes[axis] % lanes.count != 0;
  return lanes;
}

Lanes peeled_lanes(const Kernel& kernel, const Lanes& plain) {
  // Both ends of a row take the slow path, and the rest of their warps wait for them.
  constexpr int64_t shortest_peeled_row = 256;
  const std::vector<int> body = kernel.whole_body(), accesses = large_accesses(kernel, plain.axis, body);
  // A thread's sums down columns need the same columns in every row.
  if (accesses.empty() || kernel.sizes[plain.axis] < shortest_peeled_row || kernel.band_rows > 0)
    return plain;
  int widest = 1;
  bool has_halves = false;
  for (const int i : accesses) {
    widest = std::max(widest, size_of(kernel.body[i].dtype));
    has_halves = has_halves || is_half(kernel.body[i].dtype);
  }
  const int affordable = affordable_lanes(kernel, body);
  if (plain.count >= std::min(vector_bytes / widest, affordable)) return plain;
  // A load can straddle vectors and a store cannot, so rows are peeled to a store if they have one.
  const auto weight = [&](int i) {
    const Instr& access = kernel.body[i];
    return std::pair(access.code == Code::store, access.at.points(kernel.sizes) * size_of(access.dtype));
  };
  const int leader = std::ranges::max(accesses, {}, weight);
  if (kernel.body[leader].at.strides[plain.axis] != 1) return plain;
  // Floats beside halves take two vectors, so that the halves fill one.
  const int wanted = vector_bytes / (has_halves && widest == 4 ? 2 : widest);
  for (Lanes lanes{plain.axis, std::min(wanted, affordable), 1, true, leader}; lanes.count > plain.count;
       lanes.count /= 2) {
    const LanePlan plan(kernel, lanes);
    const auto is_served = [&](int i) {
      return plan.is_vector[i] || is_straddling_load(kernel, kernel.body[i], lanes);
    };
    if (std::ranges::all_of(accesses, is_served)) return lanes;
  }
  return plain;
}

int affordable_lanes(const Kernel& kernel, const std::vector<int>& instructions) {
  constexpr int64_t most_registers = 128, most_code = 8000;
  int64_t registers = 0;
  for (const int i : instructions) {
    const Instr& instr = kernel.body[i];
    // All lanes of a row's chunk share one partial result.
    const bool is_partial = kernel.chunks && kernel.lanes_are_inner() && instr.code == Code::store &&
                            kernel.body[instr.operands[0]].code == Code::reduce;
    if (instr.is_access() && !is_partial) registers += words_of(instr.dtype);
    if (instr.code == Code::reduce) registers += words_of(instr.dtype) + 2;
  }
  const int64_t code = code_size(kernel, instructions);
  int count = vector_bytes;
  while (count > 1 && (count * registers > most_registers || count * code > most_code)) count /= 2;
  return count;
}

int64_t code_size(const Kernel& kernel, const std::vector<int>& instructions) {
  int64_t size = 0;
  for (const int i : instructions) {
    const Instr& instr = kernel.body[i];
    size += instr.code == Code::apply ? row(instr.op).cost * words_of(instr.dtype) : 1;
  }
  return size;
}

std::vector<int> address_sources(const Kernel& kernel, std::vector<int> instructions,
                                 const std::vector<int>& accesses) {
  std::vector<bool> needed(kernel.body.size());
  for (const int i : accesses) {
    if (kernel.body[i].mask >= 0) needed[kernel.body[i].mask] = true;
    for (const Indirect& term : kernel.body[i].indirect) needed[term.index] = true;
  }
  for (const int i : std::views::reverse(instructions))
    if (needed[i]) for_each_use(kernel.body[i], [&](int used) { needed[used] = true; });
  std::erase_if(instructions, [&](int i) { return !needed[i]; });
  return instructions;
}

}  // namespace braze::detail::cuda
