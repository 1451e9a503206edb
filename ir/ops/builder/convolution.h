#pragma once

#include <vector>

#include "ir/ops/builder/expr.h"

// Convolution on Expr. Bad arguments throw an Error without a location.

namespace braze::detail {

/// The arguments of aten::convolution after its tensors. Each list has an entry for each spatial dimension.
struct ConvolutionShape {
  Shape stride, padding, dilation;
  bool transposed = false;
  Shape output_padding;
  int64_t groups = 1;

  /// The settings of a Prim::convolution.
  static ConvolutionShape of(const Node& node);
  /// As constants, in order.
  std::vector<SsaValue*> arguments(Builder& builder) const;
  /// Throws an Error unless an input and a weight of these sizes fit.
  Shape result_sizes(const Shape& x, const Shape& weight) const;
};

/// `x` is [batch, channels, spatial...]. The result is contiguous.
Expr convolution(Expr x, Expr weight, const ConvolutionShape& shape);
/// The value of a convolution, as a gather of patches and a matrix product.
Expr convolution_as_product(Expr x, Expr weight, const ConvolutionShape& shape);
/// What each point of the result reads: [batch, groups, a group's channels x taps, points].
Expr convolution_patches(Expr x, const Shape& weight, const ConvolutionShape& shape);

/// The gradients for `x` and for `weight`, given that of the result.
Expr convolution_input_gradient(Expr grad, Expr x, Expr weight, const ConvolutionShape& shape);
Expr convolution_weight_gradient(Expr grad, Expr x, Expr weight, const ConvolutionShape& shape);

// What a library runs is a second form of the primitive, which only the fuser makes:
//
//     (x, weight, scale, shift[, residual]; the shape's arguments, block, relu)
//
// It gives `convolution(x, weight) * scale + shift + residual`, through relu if asked. The scale and the
// shift have one element for each channel. The other three tensors are in blocks: [batch, channels / block,
// spatial..., block]. So a block of 1 is PyTorch's layout, and one of all the channels is channels last.

/// `sizes` with dimension `dim` in blocks, and the reverse.
Shape blocked_sizes(const Shape& sizes, int64_t dim, int64_t block);
Shape unblocked_sizes(Shape sizes, int64_t dim);
/// Views of `x` at blocked_sizes and at unblocked_sizes. The strides in their types mean nothing.
Expr blocked(Expr x, int64_t dim, int64_t block);
Expr unblocked(Expr x, int64_t dim);

/// The dtype and sizes that the inputs of a Prim::convolution of either form imply, for the verifier.
TensorType convolution_type(const Node& node);

}  // namespace braze::detail
