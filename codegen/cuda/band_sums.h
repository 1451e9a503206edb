#pragma once

#include <string>
#include <vector>

#include "codegen/cuda/frame.h"
#include "codegen/cuda/teams.h"

namespace braze::detail::cuda {

inline int64_t count_bands(const Kernel& kernel) { return ceil_div(kernel.sizes[0], kernel.band_rows); }

/// Prints the stores that accumulate in a kernel in bands. A thread meets the same columns in every row, so
/// it keeps their sums in registers, by `step` and lane.
class BandSums {
 public:
  BandSums(Frame& frame, const Teams& teams);

  void declare() const;
  /// The statement that adds `value` to the sum of lane `l` at `step`.
  std::string addition(int store, const std::string& value) const;
  /// Joins the sums of the block's teams in a fixed order, and writes them to the band's row.
  void store() const;

 private:
  void join_teams() const;

  Frame& frame_;
  const Kernel& kernel_;
  Text& text_;
  const Teams& teams_;
  std::vector<int> stores_;
};

}  // namespace braze::detail::cuda
