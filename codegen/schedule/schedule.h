#pragma once

#include <vector>

#include "codegen/schedule/kernel.h"
#include "codegen/schedule/machine.h"

namespace braze::detail {

/// A kernel, and where its arguments come from.
struct ScheduledKernel {
  Kernel kernel;
  /// For each of its buffers: a buffer slot of the nest, or past those, one of the scratch buffers.
  std::vector<int> buffers;
  std::vector<int> scalars;  ///< For each of its scalars, a scalar slot of the nest.
};

struct Scheduled {
  std::vector<ScheduledKernel> kernels;  ///< Several for a long reduction, and for some scans and scatters.
  std::vector<int64_t> scratch_bytes;    ///< For the partial results between them.
};

/// Orders and collapses a nest's axes, picks its schedule, and splits a reduction that has too few rows to
/// fill the machine. `buffers` gives the dtype, alignment and name for each of the nest's slots.
Scheduled schedule(Nest nest, std::vector<KernelBuffer> buffers, const Machine& machine);

}  // namespace braze::detail
