#include "codegen/schedule/schedule.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/schedule/exponentials.h"
#include "codegen/schedule/stages.h"

namespace braze::detail {
namespace {

constexpr int64_t smallest_tile = 8;

bool scatters(const Nest& nest) { return std::ranges::any_of(nest.body, &Instr::scatters); }

/// If some access runs along another axis than the last, moves that axis next to it.
bool make_tiles(Kernel& kernel) {
  const int64_t last = kernel.outer - 1;
  if (kernel.sizes[last] < smallest_tile) return false;
  for (const Instr& instr : kernel.body) {
    if (!instr.is_access() || !instr.indirect.empty() || std::abs(instr.at.strides[last]) < smallest_tile)
      continue;
    for (int64_t axis = 0; axis < last; ++axis) {
      if (instr.at.strides[axis] != 1 || kernel.sizes[axis] < smallest_tile) continue;
      Shape order = all_dims(kernel.outer);
      std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end() - 1);
      reorder_axes(kernel, order, kernel.outer);
      return true;
    }
  }
  return false;
}

/// Whether the long rows of a pointwise kernel each have values of their own, as the last sweep of a softmax
/// has its maximum and its sum. A thread that takes one vector would spend as much on those as on its points.
bool has_much_for_each_row(const Kernel& kernel, const Machine& machine) {
  constexpr int fewest_for_row = 2, most_for_point = 4;
  const size_t last = kernel.sizes.size() - 1;
  if (kernel.sizes[last] < machine.shortest_row_chunk) return false;
  const std::vector<uint64_t> varying = varying_axes(kernel);
  int for_row = 0, for_point = 0;
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    const bool moves = varying[i] >> last != 0;
    if (instr.code == Code::within || (instr.is_access() && moves && instr.at.strides[last] != 1))
      return false;
    if (instr.is_access()) ++(moves ? for_point : for_row);
  }
  return for_row >= fewest_for_row && for_point <= most_for_point;
}

/// Gives a pointwise kernel the row schedule, in chunks, so that each thread takes many vectors of one row.
void sweep_by_rows(Kernel& kernel) {
  constexpr int64_t length = 4096;
  --kernel.outer;
  kernel.schedule = Schedule::row;
  cut_into_chunks(kernel, length);
}

bool is_indirect_store(const Kernel& kernel, const Instr& instr) {
  const bool adds_to_element = instr.accumulates && kernel.band_rows == 0;
  return instr.code == Code::store && (adds_to_element || instr.scatters || !instr.indirect.empty());
}

std::string name_for(const Kernel& kernel) {
  constexpr size_t most_words = 6;
  std::vector<std::string_view> words;
  for (const Instr& instr : kernel.body) {
    const std::string_view name = instr.code == Code::apply          ? row(instr.op).name
                                  : instr.code == Code::reduce       ? name_of(instr.reduction)
                                  : instr.code == Code::scan         ? traits(Prim::scan).name
                                  : is_indirect_store(kernel, instr) ? traits(Prim::scatter).name
                                                                     : "";
    if (!name.empty() && words.size() < most_words) slot_for(words, stem_of(name));
  }
  std::string name = words.empty() ? "fused_copy" : "fused";
  for (const std::string_view word : words) name.append("_").append(word);
  return name;
}

}  // namespace

Kernel arranged(Nest nest, const Machine& machine) {
  Kernel kernel{std::move(nest)};
  const bool inner_is_fastest = arrange_axes(kernel);
  if (kernel.outer == std::ssize(kernel.sizes))
    kernel.schedule = make_tiles(kernel) ? Schedule::tiled : Schedule::pointwise;
  else if (kernel.outer_points() == 1 || (inner_is_fastest && kernel.inner_points() >= machine.shortest_row))
    kernel.schedule = kernel.has(Code::scan) ? Schedule::row_scan
                      : scatters(kernel)     ? Schedule::row_scatter
                                             : Schedule::row;
  else
    kernel.schedule = kernel.has(Code::scan) ? Schedule::column_scan
                      : scatters(kernel)     ? Schedule::column_scatter
                                             : Schedule::column;
  return kernel;
}

void Stages::add(Kernel kernel) {
  keep_effects(kernel);
  ScheduledKernel& made = result_.kernels.emplace_back();
  for (Instr& instr : kernel.body) {
    if (instr.is_access()) {
      instr.slot = slot_for(made.buffers, instr.slot);
      if (instr.slot == kernel.buffers.size()) kernel.buffers.push_back(buffers_[made.buffers.back()]);
      kernel.buffers[instr.slot].read |= instr.code == Code::load || is_indirect_store(kernel, instr);
      kernel.buffers[instr.slot].written |= instr.code == Code::store;
    } else if (instr.slot >= 0) {
      instr.slot = slot_for(made.scalars, instr.slot);
      if (instr.slot == kernel.scalars.size())
        kernel.scalars.push_back(instr.code == Code::fault ? DType::i32 : instr.dtype);
    }
  }
  kernel.name = name_for(kernel);
  made.kernel = std::move(kernel);
}

void schedule_plain(Nest nest, Stages& stages) {
  const Machine& machine = stages.machine;
  if (nest.band_rows > 0) return stages.add({std::move(nest), {}, Schedule::row});
  Kernel kernel = arranged(std::move(nest), machine);
  if (kernel.schedule == Schedule::pointwise && !machine.is_host && has_much_for_each_row(kernel, machine)) {
    sweep_by_rows(kernel);
  } else if (kernel.has(Code::reduce)) {
    const bool sweeps_once = passes(kernel, Reuse::recompute).size() <= 2;
    if (!sweeps_once && kernel.inner_points() > longest_swept_row)
      return schedule_long_rows(std::move(kernel), stages);
    if (const int64_t length = chunk_length(kernel, machine);
        sweeps_once && length < kernel.sizes[kernel.outer])
      return add_split(kernel, length, {}, stages);
  }
  stages.add(std::move(kernel));
}

Scheduled schedule(Nest nest, std::vector<KernelBuffer> buffers, const Machine& machine) {
  Stages stages(std::move(buffers), machine);
  const auto add_kernels = nest.has(Code::scan) ? schedule_scan
                           : scatters(nest)     ? schedule_scatter
                                                : schedule_plain;
  add_kernels(std::move(nest), stages);
  return stages.take();
}

}  // namespace braze::detail
