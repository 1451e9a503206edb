#include "ir/base/shape.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "ir/base/error.h"
#include "ir/base/limits.h"

namespace braze::detail {
namespace {

/// The dimensions with more than one element, from the smallest stride to the largest.
Shape by_stride(const Shape& sizes, const Shape& strides) {
  Shape dims;
  for (size_t d = 0; d < sizes.size(); ++d)
    if (sizes[d] > 1) dims.push_back(d);
  std::sort(dims.begin(), dims.end(), [&](int64_t a, int64_t b) { return strides[a] < strides[b]; });
  return dims;
}

/// The strides that are left if `to` is `sizes` without some of its dimensions of one element.
std::optional<Shape> squeezed_strides(const Shape& sizes, const Shape& strides, const Shape& to) {
  Shape kept;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (kept.size() < to.size() && sizes[d] == to[kept.size()])
      kept.push_back(strides[d]);
    else if (sizes[d] != 1)
      return std::nullopt;
  }
  return kept.size() == to.size() ? std::optional(kept) : std::nullopt;
}

}  // namespace

int64_t numel(const Shape& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

void check_sizes(const Shape& sizes) {
  if (sizes.size() > max_rank) fail("a tensor has {} dimensions; the limit is {}", sizes.size(), max_rank);
  int64_t count = 1;  // Zeros are skipped: the strides of an empty tensor must not overflow either.
  for (const int64_t size : sizes) {
    if (size < 0) fail("the sizes {} include a negative one", to_string(sizes));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count >= limits::tensor_elements)
      fail("a tensor of sizes {} is too large", to_string(sizes));
  }
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t range = std::max<int64_t>(rank, 1);
  if (dim < -range || dim >= range) fail("dimension {} is out of range [{}, {}]", dim, -range, range - 1);
  return dim < 0 ? dim + range : dim;
}

Shape wrap_dims(const Shape& dims, int64_t rank) {
  Shape wrapped;
  for (const int64_t dim : dims) {
    const int64_t next = wrap_dim(dim, rank);
    if (std::count(wrapped.begin(), wrapped.end(), next))
      fail("dimension {} appears twice in {}", next, to_string(dims));
    wrapped.push_back(next);
  }
  return wrapped;
}

Shape all_dims(int64_t rank) {
  Shape dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Shape inverse_permutation(const Shape& order) {
  Shape inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

Shape permuted(const Shape& values, const Shape& order) {
  Shape result;
  result.reserve(order.size());
  for (const int64_t from : order) result.push_back(values[from]);
  return result;
}

std::optional<Shape> broadcast_sizes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1)
      size = shorter[i];
    else if (shorter[i] != 1 && shorter[i] != size)
      return std::nullopt;
  }
  return result;
}

Shape contiguous_strides(const Shape& sizes) {
  Shape strides(sizes.size());
  int64_t stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  return strides;
}

bool is_contiguous(const Shape& sizes, const Shape& strides) {
  if (numel(sizes) == 0) return true;
  int64_t expected = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] != 1 && strides[d] != expected) return false;
    expected *= sizes[d];
  }
  return true;
}

bool is_dense(const Shape& sizes, const Shape& strides) {
  return is_contiguous(sizes, strides) ||
         (!may_overlap_itself(sizes, strides) && extent(sizes, strides) == numel(sizes));
}

bool may_overlap_itself(const Shape& sizes, const Shape& strides) {
  if (is_contiguous(sizes, strides)) return false;
  int64_t reach = 0;
  for (const int64_t d : by_stride(sizes, strides)) {
    if (strides[d] <= reach) return true;
    reach += (sizes[d] - 1) * strides[d];
  }
  return false;
}

bool overlaps_itself(const Shape& sizes, const Shape& strides) {
  if (!may_overlap_itself(sizes, strides)) return false;
  Shape offsets{0};
  int64_t reach = 0;
  for (const int64_t d : by_stride(sizes, strides)) {
    const int64_t count = std::ssize(offsets);
    reach += (sizes[d] - 1) * strides[d];
    if (count * sizes[d] > reach + 1) return true;  // There are more elements than addresses.
    for (int64_t i = 0; i < count * (sizes[d] - 1); ++i) offsets.push_back(offsets[i] + strides[d]);
  }
  std::ranges::sort(offsets);
  return std::ranges::adjacent_find(offsets) != offsets.end();
}

int64_t extent(const Shape& sizes, const Shape& strides) {
  if (numel(sizes) == 0) return 0;
  int64_t last = 0;
  for (size_t d = 0; d < sizes.size(); ++d) last += (sizes[d] - 1) * strides[d];
  return last + 1;
}

Shape strides_like(const Shape& sizes, const std::vector<Shape>& operand_strides) {
  // Positive if dimension a belongs outside b, negative if inside, 0 if no operand says.
  const auto compare = [&](int64_t a, int64_t b) {
    for (const Shape& strides : operand_strides) {
      if (strides[a] == 0 || strides[b] == 0) continue;
      if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
      if (sizes[a] > sizes[b]) return 1;
    }
    return 0;
  };
  Shape order = all_dims(sizes.size());  // Innermost first.
  std::reverse(order.begin(), order.end());
  for (size_t next = 1; next < order.size(); ++next) {
    for (size_t moving = next, other = next; other-- > 0;) {
      const int verdict = compare(order[other], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  Shape strides(sizes.size());
  int64_t stride = 1;
  for (const int64_t d : order) {
    strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  return strides;
}

Shape broadcast_strides(const Shape& sizes, const Shape& strides, const Shape& to) {
  Shape result(to.size(), 0);
  const size_t lead = to.size() - sizes.size();
  for (size_t d = 0; d < sizes.size(); ++d)
    if (sizes[d] == to[lead + d]) result[lead + d] = strides[d];
  return result;
}

std::optional<Shape> view_strides(const Shape& sizes, const Shape& strides, const Shape& to) {
  if (is_contiguous(sizes, strides)) return contiguous_strides(to);
  if (auto kept = squeezed_strides(sizes, strides, to)) return kept;
  // From the inside out, each new dimension takes its elements from a run of evenly spaced old ones.
  Shape result(to.size());
  int64_t unread = sizes.size(), left = 1, stride = 1;
  for (size_t d = to.size(); d-- > 0;) {
    while (left % to[d] != 0) {
      const int64_t old = --unread;
      if (sizes[old] == 1) continue;
      if (left == 1)
        stride = strides[old];
      else if (strides[old] != stride * left)
        return std::nullopt;
      left *= sizes[old];
    }
    result[d] = stride;
    stride *= to[d];
    left /= to[d];
  }
  return result;
}

}  // namespace braze::detail
