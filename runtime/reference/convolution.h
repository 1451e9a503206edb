#pragma once

#include "ir/ops/builder/convolution.h"
#include "runtime/reference/elements.h"

namespace braze::detail::reference {

/// The elements of the convolution of two host tensors, which has the sizes `result`.
Reals convolve(const Tensor& x, const Tensor& weight, const ConvolutionShape& shape, const Shape& result);

}  // namespace braze::detail::reference
