#include "codegen/schedule/interior.h"

#include <algorithm>
#include <numeric>

namespace braze::detail {
namespace {

/// The printers count the points at the edges of a row in 32 bits.
constexpr int64_t shortest_row = 96, longest_row = (int64_t{1} << 31) - 1;

/// Whether a `within` holds in the box, if that is the same at all its points.
std::optional<bool> truth_in(Instr within, const std::vector<Range>& box) {
  Shape sizes;
  for (size_t a = 0; a < box.size(); ++a) {
    within.at.offset += within.at.strides[a] * box[a].first;
    sizes.push_back(box[a].last + 1 - box[a].first);
  }
  const Range range = within.reach(sizes);
  if (range.is_below(within.limit)) return true;
  return range.meets({0, within.limit - 1}) ? std::nullopt : std::optional(false);
}

/// Folds the steady masks, and what follows from them.
void fold_masks(std::vector<Instr>& body, const SteadyMasks& masks) {
  std::vector<int> stand_in(body.size());
  std::iota(stand_in.begin(), stand_in.end(), 0);
  const auto known = [&](int i) {
    return i >= 0 && body[i].code == Code::constant ? std::optional(body[i].value.to_bool()) : std::nullopt;
  };
  for (size_t i = 0; i < body.size(); ++i) {
    Instr& instr = body[i];
    for_each_use(instr, [&](int& used) { used = stand_in[used]; });
    if (known(instr.mask) == true) instr.mask = -1;
    if (known(instr.mask) == false) {
      instr = constant_instr(0, instr.dtype);
    } else if (const std::optional<bool> steady = masks[i]) {
      instr = constant_instr(*steady, DType::boolean);
    } else if (instr.is(Pointwise::where)) {
      if (const auto truth = known(instr.operands[0])) stand_in[i] = instr.operands[*truth ? 1 : 2];
    } else if (instr.is(Pointwise::bit_and) && instr.dtype == DType::boolean) {
      for (const int k : {0, 1})
        if (const auto truth = known(instr.operands[k])) stand_in[i] = instr.operands[*truth ? 1 - k : k];
    }
  }
}

void blank_unneeded(std::vector<Instr>& body) {
  std::vector<bool> needed(body.size());
  for (size_t i = body.size(); i-- > 0;) {
    if (needed[i] || body[i].is_effect())
      for_each_use(body[i], [&](int used) { needed[used] = true; });
    else
      body[i] = constant_instr(0, DType::boolean);
  }
}

}  // namespace

// The longest range of `axis` in which no `within` that follows that axis alone changes.
Range interior_range(const Kernel& kernel, size_t axis) {
  Shape cuts{0, kernel.sizes[axis]};
  for (const Instr& instr : kernel.body) {
    if (instr.code != Code::within || !instr.indirect.empty()) continue;
    const int64_t stride = instr.at.strides[axis];
    if (stride == 0 || std::ranges::count(instr.at.strides, 0) + 1 != std::ssize(kernel.sizes)) continue;
    // The first point on the other side of each bound.
    for (const int64_t bound : {int64_t{0}, instr.limit})
      cuts.push_back(std::clamp<int64_t>(stride > 0 ? -floor_div(instr.at.offset - bound, stride)
                                                    : floor_div(instr.at.offset - bound, -stride) + 1,
                                         0, kernel.sizes[axis]));
  }
  std::ranges::sort(cuts);
  Range longest{0, -1};
  for (size_t k = 1; k < cuts.size(); ++k)
    if (cuts[k] - cuts[k - 1] > longest.last + 1 - longest.first) longest = {cuts[k - 1], cuts[k] - 1};
  return longest;
}

SteadyMasks steady_masks(const Kernel& kernel) {
  const auto scatters = [](const Instr& instr) {
    return instr.code == Code::store && !instr.indirect.empty();
  };
  if (kernel.schedule != Schedule::pointwise || kernel.sizes.back() < shortest_row ||
      kernel.sizes.back() > longest_row || !kernel.has(Code::within) ||
      std::ranges::any_of(kernel.body, scatters))
    return {};
  std::vector<Range> box;
  int64_t points = 1;
  for (size_t axis = 0; axis < kernel.sizes.size(); ++axis) {
    const Range range = box.emplace_back(interior_range(kernel, axis));
    points *= range.last + 1 - range.first;
  }
  SteadyMasks masks;
  for (const Instr& instr : kernel.body)
    masks.push_back(instr.code == Code::within ? truth_in(instr, box) : std::nullopt);
  const bool has_any = masks != SteadyMasks(masks.size());
  return has_any && points >= numel(kernel.sizes) / 4 * 3 ? masks : SteadyMasks();
}

Kernel interior_of(Kernel kernel, const SteadyMasks& masks) {
  fold_masks(kernel.body, masks);
  blank_unneeded(kernel.body);
  return kernel;
}

}  // namespace braze::detail
