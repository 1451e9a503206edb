#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

// Views, data movement, reductions and products on Expr. Dimensions may count from the end. A view that
// would change nothing returns its operand. Bad arguments throw an Error without a location.

namespace braze::detail {

// Sizes and strides. These take dimensions that are wrapped already.

Shape joined(Shape a, const Shape& b);
/// `sizes` with `count` of them, from `first` on, replaced by `middle`.
Shape spliced(Shape sizes, int64_t first, int64_t count, const Shape& middle);
Shape with_size(Shape sizes, int64_t dim, int64_t size);
/// The order of `rank` dimensions that has `dims` from `position` on, and the others as they were.
Shape order_with(int64_t rank, const Shape& dims, int64_t position);
/// The dense strides that nest the dimensions in `order`, the first outermost.
Shape strides_in_order(const Shape& sizes, const Shape& order);
/// The strides of a copy that keeps the dimension order of `x`.
Shape dense_strides(const TensorType& x);

// Sources.

/// `value` seen at `sizes`: a view of one element. Clone it to get memory of its own.
Expr full(Builder& builder, const Shape& sizes, const ExprOrNumber& value, DType dtype);
Expr zeros_like(Expr x);
/// The i64 values 0 to n - 1.
Expr iota(Builder& builder, int64_t n);
/// Each element's index along `dim`, with size 1 in the other dimensions of `x`.
Expr positions(Expr x, int64_t dim);
/// 64 random bits an element, as i64: a function of a fresh key and the element's row-major position.
Expr random_bits(Builder& builder, const Shape& sizes);

// Views.

Expr permute(Expr x, const Shape& dims);
Expr transpose(Expr x, int64_t a, int64_t b);
/// A view where the strides allow one, else a view of a contiguous copy. No size may be -1.
Expr reshape(Expr x, const Shape& sizes);
/// `x` with the wrapped dimension `dim` split into `sizes`.
inline Expr unflatten(Expr x, int64_t dim, const Shape& sizes) {
  return reshape(x, spliced(x.sizes(), dim, 1, sizes));
}
/// The elements of `x` along the wrapped dimension `dim` of `rank`, with size 1 in the others.
inline Expr along(Expr x, int64_t dim, int64_t rank) {
  return reshape(x, with_size(Shape(rank, 1), dim, x.numel()));
}
/// No size may be -1.
Expr expand(Expr x, const Shape& sizes);
/// Bounds count from the end if negative and are clamped, as in Python.
Expr slice(Expr x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);
Expr select(Expr x, int64_t dim, int64_t index);
Expr unsqueeze(Expr x, int64_t dim);
/// Drops those of `dims` that have size 1.
Expr squeeze(Expr x, const Shape& dims);
/// The diagonals of the square matrices in the last two dimensions.
Expr main_diagonal(Expr x);
/// Windows of `size` elements, one every `step` along `dim`, each in a new last dimension.
Expr unfold(Expr x, int64_t dim, int64_t size, int64_t step);
Expr detach(Expr x);

// Data movement.

Expr flip(Expr x, const Shape& dims);
/// The pieces have one dtype and rank, and equal sizes outside `dim`. The result is contiguous.
Expr cat(const std::vector<Expr>& pieces, int64_t dim);
/// A copy with the dimension order of `x`, or with the given dense strides.
Expr clone(Expr x);
Expr clone(Expr x, Shape strides);
/// `x` if it is contiguous, else a contiguous copy.
Expr contiguous(Expr x);
/// `base` with `part` in place of the elements from `start` on, every `step`, along `dim`.
Expr slice_scatter(Expr base, Expr part, int64_t dim, int64_t start, int64_t step = 1);
/// `base` with `part` in place of its main_diagonal.
Expr diagonal_scatter(Expr base, Expr part);
/// `value`, differentiated as if it were `surrogate`, which is never computed for its own sake.
Expr with_gradient(Expr value, Expr surrogate);
/// Writes `source`, cast and broadcast, to `destination`, and returns that.
Expr assign(Expr destination, const ExprOrNumber& source);

// Reductions. An empty `dims` reduces nothing. The result has the dtype of `x`, whatever that is; halves
// accumulate in float. amax and amin refuse a dimension of size 0.

Expr reduce(Reduction reduction, Expr x, const Shape& dims, bool keepdim);
inline Expr sum(Expr x, const Shape& dims, bool keepdim) { return reduce(Reduction::sum, x, dims, keepdim); }
inline Expr amax(Expr x, const Shape& dims, bool keepdim) {
  return reduce(Reduction::amax, x, dims, keepdim);
}
inline Expr amin(Expr x, const Shape& dims, bool keepdim) {
  return reduce(Reduction::amin, x, dims, keepdim);
}
/// `x` must be floating.
Expr mean(Expr x, const Shape& dims, bool keepdim);
/// Sums `x` back to `sizes`, which broadcast to it.
Expr sum_to(Expr x, const Shape& sizes);

/// The product of two matrices, or two equal batches of them, of one dtype other than bool.
Expr matmul(Expr a, Expr b);

/// A layout within some memory, in elements.
struct Window {
  Shape sizes;
  Shape strides;
  int64_t offset = 0;
};

/// The window that a view primitive shows, given its operand's; nothing if a reshape would have to copy.
std::optional<Window> view_window(const Node& view, const Window& operand);
/// The value that owns the memory which `value` shows: the first one up its chain that is not a view.
SsaValue* view_root(SsaValue* value);
/// The window of `value` in the memory of its root, were the root laid out as `root`.
std::optional<Window> window_in_root(SsaValue* value, Window root);

}  // namespace braze::detail
