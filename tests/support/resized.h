#pragma once

#include <cstdlib>
#include <random>

#include "tests/support/sketch.h"

namespace braze::detail::sketch {

/// A random sketch with other numbers: an axis may be shorter, rows further apart, buffers entered later, and
/// masks narrower. Many variants of one sketch have one key.
inline Sketch resized(Sketch k, int variant) {
  std::mt19937 random(variant);
  const auto below = [&](size_t limit) { return static_cast<int64_t>(random() % limit); };
  int64_t& size = k.sizes[below(k.sizes.size())];
  size -= size > 32 ? 16 * below(2) : size > 2 ? below(2) : 0;
  if (k.chunks) k.chunks->total = k.sizes[0] * k.sizes[k.outer] - k.chunks->total % 2;
  const int64_t spread = 1 + 2 * below(3), shift = 16 * below(3);
  for (Instr& instr : k.body) {
    if (!instr.has_position()) continue;
    for (int64_t& stride : instr.at.strides) stride *= std::abs(stride) > 1 ? spread : 1;
    instr.at.offset += shift;
    if (instr.is_access()) instr.at.offset -= std::min<int64_t>(instr.at.range(k.sizes).first, 0);
    if (instr.limit > shift) instr.limit -= shift;
  }
  return k;
}

}  // namespace braze::detail::sketch
