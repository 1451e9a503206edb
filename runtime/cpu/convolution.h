#pragma once

#include <memory>

#include "fuser/group/convolutions.h"
#include "runtime/exec/device.h"
#include "runtime/exec/layout.h"

namespace braze::detail::cpu {

/// The ChooseBlocks of oneDNN. Nothing if that is missing, or would be slower than a matrix product.
std::optional<Blocks> convolution_blocks(const Shape& x, const Shape& weight, const ConvolutionShape& shape);

/// Device::prepare on the host, for a convolution in the blocks that were chosen above.
std::shared_ptr<Launcher> prepare_convolution(const Convolution& convolution);

}  // namespace braze::detail::cpu
