#pragma once

#include <cstdint>
#include <vector>

namespace braze::detail {

/// An intermediate buffer, which is needed from one step to another, both included.
struct Lifetime {
  int64_t bytes;
  int first, last;
};

struct Arena {
  std::vector<int64_t> offsets;  ///< Of each buffer; multiples of 64.
  int64_t bytes = 0;
};

/// Lays buffers out in one block, in which those that are never needed at once may share bytes.
/// They come in the order in which they are first needed.
Arena plan_arena(const std::vector<Lifetime>& buffers);

}  // namespace braze::detail
