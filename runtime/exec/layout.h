#pragma once

#include <vector>

#include "codegen/schedule/kernel.h"
#include "ir/ops/builder/convolution.h"
#include "runtime/exec/device.h"

namespace braze::detail {

/// Where a buffer is while a plan runs.
struct Address {
  enum class Base : uint8_t { argument, constant, result, scratch };
  Base base = Base::scratch;
  int index = 0;       ///< Which argument, constant or result.
  int64_t offset = 0;  ///< In bytes.
};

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

/// A kernel with its arguments, a matrix product of two buffers into a third, or a convolution.
struct Launch {
  size_t step;  ///< In the Fusion.
  std::optional<Kernel> kernel;
  Product product{};
  std::shared_ptr<const Convolution> convolution;
  std::vector<Address> buffers;
  std::vector<const Node*> scalars;  ///< As in Step.
};

/// A fused graph scheduled for a machine, with a place for every buffer. Nothing is compiled yet.
struct Layout {
  std::vector<Launch> launches;
  std::vector<const SsaValue*> constants, results;  ///< The roots that the addresses count.
  /// For each output that is a tensor, its root.
  std::vector<Address> outputs;
  int64_t scratch_bytes = 0;
};

}  // namespace braze::detail
