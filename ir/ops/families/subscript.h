#pragma once

#include <string_view>
#include <vector>

#include "ir/ops/builder/structure.h"

namespace braze::detail {

/// The entries of a `Tensor?[]`, with None as an absent Expr.
std::vector<Expr> optional_tensors(Expr list);

/// A 0-dim tensor is indexed as a vector of one element.
inline Expr at_least_1d(Expr x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

/// Whether an index picks by truth, not by position.
inline bool is_mask(Expr index) { return index.dtype() == DType::boolean || index.dtype() == DType::u8; }

/// `x[entries]` in the terms of ir/ops/builder/indexing.h. The index tensors broadcast against each other,
/// and their dimensions take the place of those that they index if those are adjacent, and else come first.
struct Subscript {
  /// At least one entry is a tensor, and none is a mask. Faults name `op`.
  Subscript(Expr x, const std::vector<Expr>& entries, std::string_view op);

  /// A tensor of the sizes of `arranged` with the dimensions of `x` again.
  Expr restore(Expr like_arranged) const;
  /// The strides that PyTorch gives `x[entries]`, which follow the strides of `x` and then those of the
  /// indices.
  Shape result_strides() const;

  Expr arranged;              ///< A view of `x`.
  std::vector<Expr> indices;  ///< Checked, for `dims` of `arranged`.
  Shape dims;
  Shape sizes;   ///< Of `x[entries]`.
  Shape points;  ///< `sizes` with some 1s added: what gather gives.

 private:
  Shape order_, ordered_sizes_;
  /// The strides of `x` and of each index, along the dimensions of `x[entries]`.
  std::vector<Shape> layouts_;
};

}  // namespace braze::detail
