#pragma once

#include <vector>

#include "codegen/cuda/lanes.h"

namespace braze::detail::cuda {

/// How a reduction is dealt to threads. An item is one thread's lanes, or one point where there are none.
/// A team of `members` threads shares each outer item, and its members take the inner items in turn.
/// `abreast` teams of neighbouring outer items are interleaved, so a thread's index in its block is
/// `(group * members + member) * abreast + team`. All three counts are powers of two.
struct Teams {
  Lanes lanes;
  int abreast = 1;
  int members = 1;
  int groups = 1;
  /// How many inner items each member takes, in an unrolled loop; 0 if that is only known at run time.
  int steps = 0;
  std::vector<Pass> passes;  ///< They keep values only if `steps` is not 0.

  int threads() const { return groups * members * abreast; }
  /// How many warps a team is spread over. If it is several, only a kernel in bands has several groups.
  int warps() const { return std::max(1, members * abreast / warp_size); }
  bool operator==(const Teams&) const = default;
};

/// For a row or column kernel. One in bands has a block for each, and always a count of steps.
Teams plan_teams(const Kernel& kernel);

}  // namespace braze::detail::cuda
