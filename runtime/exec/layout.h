#pragma once

#include <vector>

#include "codegen/schedule/kernel.h"
#include "ir/graph/graph.h"
#include "runtime/exec/device.h"

namespace braze::detail {

/// Where a buffer is while a plan runs.
struct Address {
  enum class Base : uint8_t { argument, constant, result, scratch };
  Base base = Base::scratch;
  int index = 0;       ///< Which argument, constant or result.
  int64_t offset = 0;  ///< In bytes.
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
