#pragma once

// What the CUDA tests ask of the machine, and the simulator's controls.

#include <string>
#include <vector>

#include "runtime/cuda/toolkit.h"
#include "tests/gpusim/gpusim.h"
#include "tests/support/sketch.h"
#include "tests/support/skip.h"

namespace braze::detail::cuda::testing {

using namespace braze::detail::sketch;

/// Each says, if it returns true, that the test is skipped and why.
bool lacks_nvrtc();
bool lacks_gpu();
bool lacks_simulator();

/// sm_75, sm_90 and the newest architecture.
std::vector<std::string> checked_architectures();

/// A function of the driver that braze uses, or null.
void* driver_symbol(const char* name);
#define SIMULATOR(function) reinterpret_cast<decltype(&function)>(driver_symbol(#function))

GpusimStatus simulator_status();
/// The counters of the launches from number `first` on.
std::vector<GpusimCounters> launches_since(uint64_t first);

}  // namespace braze::detail::cuda::testing
