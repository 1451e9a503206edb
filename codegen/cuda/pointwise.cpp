#include <numeric>
#include <utility>

#include "codegen/cuda/body.h"
#include "codegen/cuda/schedules.h"

namespace braze::detail::cuda {
namespace {

/// The body in parts: first what is the same at every point, then strands that share no other value and no
/// written buffer. A step over many tensors needs the registers of one strand at a time.
std::vector<std::vector<int>> strands(const Kernel& kernel) {
  const int count = static_cast<int>(kernel.body.size());
  const std::vector<uint64_t> varying = varying_axes(kernel);
  std::vector<int> leader(count), last_access(kernel.buffers.size(), -1);
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](int i) {
    while (leader[i] != i) i = leader[i] = leader[leader[i]];
    return i;
  };
  const auto is_shared = [&](int i) { return varying[i] == 0 && kernel.body[i].code != Code::store; };
  const auto join = [&](int i, int other) {
    if (other >= 0 && !is_shared(other)) leader[find(i)] = find(other);
  };
  for (int i = 0; i < count; ++i) {
    const Instr& instr = kernel.body[i];
    if (is_shared(i)) continue;
    for_each_use(instr, [&](int used) { join(i, used); });
    if (instr.is_access() && kernel.buffers[instr.slot].written)
      join(i, std::exchange(last_access[instr.slot], i));
  }
  std::vector<std::vector<int>> parts(count + 1);
  std::vector<bool> used(count);  // An interior has constants in the places that it does not need.
  for (const Instr& instr : kernel.body) for_each_use(instr, [&](int i) { used[i] = true; });
  for (int i = 0; i < count; ++i)
    if (used[i] || kernel.body[i].is_effect()) parts[is_shared(i) ? 0 : find(i) + 1].push_back(i);
  std::erase_if(parts, [](const std::vector<int>& part) { return part.empty(); });
  return parts;
}

Lanes pointwise_lanes(const Kernel& kernel) {
  constexpr int spaced_lanes = 4, shortest_spaced_axis = 512;
  const int axis = kernel.outer - 1;
  const std::vector<uint64_t> varying = varying_axes(kernel);
  Lanes lanes{axis};
  if (kernel.sizes[axis] == 1) return lanes;
  int affordable = spaced_lanes;
  lanes.count = warp_size;
  for (const std::vector<int>& part : strands(kernel)) {
    affordable = std::min(affordable, affordable_lanes(kernel, part));
    if (varying[part.back()] != 0)
      lanes.count = std::min(lanes.count, vector_lanes(kernel, axis, part).count);
  }
  if (lanes.count == warp_size) return Lanes{axis};
  // Without vectors, a thread still needs several loads in flight. Lanes a warp apart keep them coalesced.
  if (lanes.count == 1 && affordable > 1 && (axis == 0 || kernel.sizes[axis] >= shortest_spaced_axis))
    return Lanes{axis, affordable, warp_size, true};
  // A kernel of one axis always has its tail, so that one source serves every length.
  lanes.ragged = lanes.count > 1 && (axis == 0 || kernel.sizes[axis] % lanes.count != 0);
  return lanes;
}

/// The condition that all lanes of a thread are in the interior.
std::string is_inside(Frame& frame, const Lanes& lanes) {
  std::string condition;
  for (int axis = 0; axis <= lanes.axis; ++axis) {
    const int64_t reach = axis == lanes.axis ? (lanes.count - 1) * lanes.spacing : 0;
    const std::string first = frame.count(fmt::format("inside{}", axis),
                                          [=](const Kernel& k) { return interior_range(k, axis).first; });
    const std::string starts = frame.count(fmt::format("starts{}", axis), [=](const Kernel& k) {
      const Range range = interior_range(k, axis);
      return std::max<int64_t>(range.last + 1 - range.first - reach, 0);
    });
    condition = both(condition, fmt::format("i{} - {} < {}", axis, first, starts));
  }
  return condition;
}

void print_strands(Frame& frame, const Kernel& kernel, const LanePlan& plan) {
  BodyPrinter body(frame, kernel, plan);
  for (const std::vector<int>& part : strands(kernel)) body.print(part, {});
}

}  // namespace

Choices choose_pointwise(const Kernel& kernel) {
  const SteadyMasks masks = steady_masks(kernel);
  if (masks.empty()) return {{LanePlan(kernel, pointwise_lanes(kernel))}};
  const Kernel interior = interior_of(kernel, masks);
  Lanes lanes = pointwise_lanes(interior);
  if (affordable_lanes(kernel, kernel.whole_body()) < lanes.count) lanes = pointwise_lanes(kernel);
  return {{LanePlan(kernel, lanes), LanePlan(interior, {lanes.axis, lanes.count, lanes.spacing})}, {}, masks};
}

Source print_pointwise(const Key& key) {
  const auto& [kernel, choices] = key;
  const Lanes& lanes = choices.plans[0].lanes;
  const std::vector<int> all = kernel.whole_body();
  Frame frame(key);
  Text& text = frame.text();

  // An item is the lanes of one thread or, if they are spaced, of one warp.
  const std::vector<Lanes> axes = outer_axes(kernel, {lanes.axis, lanes.count * lanes.spacing});
  const int items_per_block = block_threads / lanes.spacing;
  frame.define("item", fmt::format("{} * {} + threadIdx.x{}", frame.block_index(), items_per_block,
                                   lanes.spacing > 1 ? fmt::format(" / {}", lanes.spacing) : ""));
  text.line("if (item >= {}) return;", frame.count("items", items_in(axes)));
  if (lanes.spacing == 1) {
    frame.split("item", axes, all);
  } else {
    frame.split("item", axes);
    for (int axis = 0; axis < lanes.axis; ++axis)
      frame.define_position(axis, fmt::format("first{}", axis), all);
    frame.define_position(lanes.axis, fmt::format("first{} + threadIdx.x % {}", lanes.axis, lanes.spacing),
                          all);
  }
  frame.define_left(lanes, all);
  if (lanes.spacing > 1) text.line("if (left <= 0) return;");
  frame.locate(false, all);

  if (!choices.interior.empty()) {
    text.open(fmt::format("if ({})", is_inside(frame, lanes)));
    print_strands(frame, interior_of(kernel, choices.interior), choices.plans[1]);
    text.line("return;");
    text.close();
  }
  print_strands(frame, kernel, choices.plans[0]);
  return frame.finish(axes, items_per_block, block_threads);
}

}  // namespace braze::detail::cuda
