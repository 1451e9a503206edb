// The order of a nest's axes.

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>

#include "codegen/schedule/stages.h"

namespace braze::detail {
namespace {

/// The strides of the accesses, those with most say first: the largest, and among equals the stores of a
/// pointwise nest or the loads of a reduction.
std::vector<Shape> layouts_by_weight(const Nest& nest) {
  const Code favoured = nest.outer == std::ssize(nest.sizes) ? Code::store : Code::load;
  std::multimap<int64_t, Shape, std::greater<>> weighted;
  for (const Instr& instr : nest.body) {
    if (!instr.is_access()) continue;
    Shape strides = instr.at.strides;
    int64_t points = 1;
    for (size_t a = 0; a < strides.size(); ++a) {
      strides[a] = std::abs(strides[a]);
      // A reduction over gathered rows steps through memory by its index, not along it.
      if (strides[a] == 0 && a >= nest.outer && !instr.indirect.empty())
        strides[a] = std::abs(instr.indirect.back().stride);
      if (strides[a] != 0) points *= nest.sizes[a];
    }
    weighted.emplace(2 * points + (instr.code == favoured), std::move(strides));
  }
  std::vector<Shape> layouts;
  for (auto& [weight, strides] : weighted) layouts.push_back(std::move(strides));
  return layouts;
}

bool can_merge(const Nest& nest, size_t high) {
  return std::all_of(nest.body.begin(), nest.body.end(), [&](const Instr& instr) {
    return !instr.has_position() ||
           instr.at.strides[high] == instr.at.strides[high + 1] * nest.sizes[high + 1];
  });
}

/// Drops axes of size 1, and sorts the rest within their kind by falling `rank`.
void sort_axes(Nest& nest, const Shape& rank) {
  Shape order = all_dims(std::ssize(nest.sizes));
  std::erase_if(order, [&](int64_t a) { return nest.sizes[a] == 1; });
  const auto key = [&](int64_t a) { return std::tuple(a >= nest.outer, -rank[a], a); };
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return key(a) < key(b); });
  const auto outer = std::count_if(order.begin(), order.end(), [&](int64_t a) { return a < nest.outer; });
  reorder_axes(nest, order, static_cast<int>(outer));
}

}  // namespace

void reorder_axes(Nest& nest, const Shape& order, int outer) {
  nest.sizes = permuted(nest.sizes, order);
  nest.outer = outer;
  for (Instr& instr : nest.body)
    if (instr.has_position()) instr.at.strides = permuted(instr.at.strides, order);
}

bool arrange_axes(Nest& nest) {
  Shape rank = strides_like(nest.sizes, layouts_by_weight(nest));
  bool inner_is_fastest = false;
  for (size_t a = nest.outer; a < rank.size(); ++a) inner_is_fastest |= rank[a] == 1 && nest.sizes[a] > 1;
  const auto is_ordered = [](const Instr& instr) { return instr.code == Code::scan || instr.scatters; };
  if (std::ranges::any_of(nest.body, is_ordered)) std::fill(rank.begin() + nest.outer, rank.end(), 0);
  sort_axes(nest, rank);

  for (size_t high = 0; high + 1 < nest.sizes.size(); ++high)
    if (high + 1 != nest.outer && can_merge(nest, high))
      nest.sizes[high + 1] *= std::exchange(nest.sizes[high], 1);
  sort_axes(nest, Shape(nest.sizes.size(), 0));

  if (nest.outer == 0) {
    nest.sizes.insert(nest.sizes.begin(), 1);
    nest.outer = 1;
    for (Instr& instr : nest.body)
      if (instr.has_position()) instr.at.strides.insert(instr.at.strides.begin(), 0);
  }
  return inner_is_fastest;
}

}  // namespace braze::detail
