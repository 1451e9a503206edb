// A mean that is summed in floating point is off by a few units in its last place, and a normalisation
// divides that error by a deviation which may be no larger. So the first pass over the elements gives only a
// pivot near the mean. The second sums their distances from the pivot beside the squares of those, and the
// mean distance corrects both the mean and the variance. This is the corrected two-pass algorithm.

#include "ir/ops/families/moments.h"

#include <algorithm>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// The share of a difference's terms that rounding may leave where it should be 0: 128 units in the last
/// place.
double cancellation_noise(DType dtype) { return dtype == DType::f64 ? 0x1p-45 : 0x1p-16; }

}  // namespace

Moments::Moments(Expr x, const Shape& dims) {
  for (const int64_t dim : dims) count_ *= x.size(dim);
  // Dividing first keeps the sum of large elements finite.
  const Expr share = parameter_like(x, 1 / static_cast<double>(count_));
  const Expr pivot = detach(sum(x * share, dims, true));

  // A power of two keeps the square of a large pivot's own error finite.
  const bool is_double = x.dtype() == DType::f64;
  const double shrinking = is_double ? 0x1p-600 : 0x1p-64;
  const Expr is_large = abs(pivot) > (is_double ? 0x1p400 : 0x1p40);
  const auto if_large = [&](double factor) {
    return where(is_large, x.builder().literal(factor, x.dtype()), 1);
  };
  const Expr distance = (x - pivot) * if_large(shrinking), growth = if_large(1 / shrinking);
  const Expr drift = sum(distance, dims, true) * share;
  const Expr spread = sum(square(distance), dims, true) * share - square(drift);

  mean = with_gradient(where(isinf(pivot), pivot, pivot + drift * growth), detail::mean(x, dims, true));
  // A lone element's two gradients cancel, but only after rounding away those of its other uses.
  centred = count_ == 1 ? with_gradient(x - mean, x * 0) : x - mean;
  const Expr are_equal = spread <= cancellation_noise(x.dtype()) * square(drift);
  mean_square_ =
      with_gradient(where(are_equal, 0, spread * growth * growth), detail::mean(square(centred), dims, true));
}

Expr Moments::variance(double correction) const {
  if (correction == 0) return mean_square_;
  const auto count = static_cast<double>(count_);
  return mean_square_ * parameter_like(mean, count / std::max(0.0, count - correction));
}

}  // namespace braze::detail
