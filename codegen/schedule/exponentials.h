#pragma once

// A sum of exponentials that are shifted by the row's maximum seems to need that maximum first. But for any
// m,
//
//   sum(w * exp(x - shift)) = sum(w * exp(x - m)) * exp(m - shift)
//
// so each chunk of a long row can shift by a maximum of its own while it has its elements at hand, and be
// rescaled when the chunks are joined. The row is then read once for both (Milakov and Gimelshein, "Online
// normalizer calculation for softmax", 2018).
//
// In floating point this needs `shift` to be the row's maximum. A chunk's exponentials are then no smaller
// than the row's, so nothing underflows that would not have, and none exceeds 1.

#include <optional>
#include <vector>

#include "codegen/schedule/stages.h"

namespace braze::detail {

/// Such a sum, as positions in a nest's body.
struct ExponentialSum {
  int sum;    ///< The reduction.
  int x;      ///< It follows from no reduction.
  int shift;  ///< The row's maximum of `x`, or 0 where that is infinite.
  /// What turns `x - shift` into the exponential, in order: any scaling by positive constants, and `exp`.
  std::vector<int> path;
  std::optional<int> weight;  ///< A factor that follows from no reduction.
};

/// The sums of a nest that can be had in its first sweep this way.
std::vector<ExponentialSum> exponential_sums(const Nest& nest);

/// Appends to `chunks`, a copy of the nest, the terms of a chunk's own sums. `peak` is its maximum of `x`.
/// With a weight there is a second sum, scaled down, which stands in where the first overflows.
std::vector<int> terms_in_chunk(Nest& chunks, const ExponentialSum& it, int peak);

/// Appends what a chunk adds to the sum of the row, from its own `sums` and `peak`. `moved` gives the
/// position in the draft of each instruction of `whole` up to the sum.
int share_of_chunk(Draft& draft, const Nest& whole, const std::vector<int>& moved, const ExponentialSum& it,
                   const std::vector<int>& sums, int peak);

}  // namespace braze::detail
