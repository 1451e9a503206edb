#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

// Windows that slide over the last dimensions of a tensor, for convolution and pooling.

namespace braze::detail {

/// `count` windows along one dimension. Tap k of window i is at `i * stride + k * dilation - padding`.
struct Slide {
  int64_t count, taps, stride, dilation = 1, padding = 0;
};

/// Where each tap of each window is along one dimension.
struct Taps {
  Expr position;  ///< [count, taps] of i64, always in range.
  Expr inside;    ///< Of the same sizes: false for a tap in the padding. Absent if none is.
};

/// A tensor with each of its last dimensions replaced by two: the window, and the tap in it.
class Windows {
 public:
  Windows(Expr x, const std::vector<Taps>& taps);
  /// Windows that lie side by side are a view. All others are a gather.
  Windows(Expr x, const std::vector<Slide>& slides);

  /// The elements, with `filler` in the padding.
  Expr filled_with(const ExprOrNumber& filler) const;
  /// Each window's sum or maximum, of its taps that are not in the padding. Halves come out as float.
  Expr reduced(Reduction reduction) const;
  /// Each element's row-major position in the dimensions that the windows slide over.
  Expr positions() const;
  /// `condition`, but false in the padding.
  Expr inside_and(Expr condition) const;
  Shape tap_dims() const;

 private:
  Expr spread(Expr table, size_t axis) const;
  void gather_elements(Expr x);

  std::vector<Taps> taps_;
  Shape extents_;
  int64_t leading_;
  Expr elements_, inside_;
};

}  // namespace braze::detail
