#pragma once

#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// A tensor's mean and its distance from it, over some dimensions, which are kept. Where all the elements are
/// equal, the mean is exactly that value, and the distances and the variance are exactly 0.
class Moments {
 public:
  /// `x` is of a floating compute dtype.
  Moments(Expr x, const Shape& dims);
  /// The sum of squared distances, over the count less `correction`.
  Expr variance(double correction = 0) const;

  Expr mean, centred;

 private:
  Expr mean_square_;  ///< Of the distances.
  int64_t count_ = 1;
};

}  // namespace braze::detail
