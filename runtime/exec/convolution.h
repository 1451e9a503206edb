#pragma once

#include "ir/ops/builder/convolution.h"

namespace braze::detail {

/// The library form of a float32 convolution (see ir/ops/builder/convolution.h), for Device::prepare.
///
/// Its launcher takes the buffers x, weight, scale, shift, the residual if there is one, and the result,
/// which may be the residual's memory. Its one scalar is the seal of the weight's storage, or 0.
struct Convolution {
  Shape input, weight;  ///< Sizes, with no blocks.
  Shape weight_strides;
  ConvolutionShape shape;
  bool has_residual, has_relu;
};

}  // namespace braze::detail
