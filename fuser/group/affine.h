#pragma once

#include <optional>
#include <vector>

#include "fuser/group/fuse.h"

namespace braze::detail {

/// Finds the i64 values of a growing nest that are affine in its axes, such as `2 * arange(n) + 1`. A gather
/// at such an index is a strided load, and needs no check if the index cannot leave its range.
class AffineValues {
 public:
  explicit AffineValues(const Step& step) : step_(step) {}

  std::optional<Linear> of(int instr);
  /// The result of `op` on these instructions, if it is a comparison that comes out the same at every point.
  std::optional<bool> decide(Pointwise op, const std::vector<int>& operands);

 private:
  std::optional<Linear> derive(const Instr& instr) const;

  const Step& step_;
  std::vector<std::optional<Linear>> values_;  ///< For the instructions so far.
};

}  // namespace braze::detail
