#pragma once

#include <braze/explanation.h>

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/exec/device.h"

namespace braze::detail::cuda {

/// The driver, the GPUs, NVRTC and cuBLAS: where each was found, or how to get it.
std::vector<Component> components();

/// How many GPUs the driver offers; 0 without a driver.
int device_count();

/// The CUDA C that a GPU would compile for `kernel`, with the graph's names added to its variables. Needs
/// neither a GPU nor NVRTC.
std::string source(const Kernel& kernel);
/// How many blocks it would be launched with, and how many threads in each.
std::pair<int64_t, int> launch_size(const Kernel& kernel);

/// Compiles `source` for `arch`, such as `sm_90` or `compute_90`. Needs no GPU, and caches nothing.
/// Throws an Error if NVRTC is missing, does not know the architecture, or rejects the source.
CudaCode compile_for(const std::string& source, const std::string& arch);

bool nvrtc_available();

/// Opens the first GPU's NVRTC and has it load what it needs, so that the next compilation costs what later
/// ones do. Throws an Error without NVRTC.
void load_compiler();

}  // namespace braze::detail::cuda
