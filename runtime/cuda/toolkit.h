#pragma once

#include <string>
#include <vector>

#include "runtime/cuda/cuda.h"

namespace braze::detail::cuda {

/// A major version of the CUDA toolkit. The libraries of two can share a process.
enum class Toolkit : int { cuda12 = 12, cuda13 = 13 };

/// The newest that supports an architecture, such as 90.
Toolkit newest_for_architecture(int capability);
/// The newest that supports such a GPU, and that the driver can run.
Toolkit newest_for_gpu(int capability);
/// The newest that suits the machine's first GPU, or the newest of all if it has none.
Toolkit newest_for_first_gpu();

/// Where the toolkit's library `stem`, such as `libnvrtc`, may be, in the order to try: the copy that the
/// process has already, then in `first_folder` if one is given, in the toolkit that CMake found, and wherever
/// the loader looks. Versions after `newest` come last, as they at least let an error say what to replace.
///
/// `companion` is a library that it loads by name, and that must be of the same release. Where the process
/// has that one already, only the file beside it will do.
std::vector<std::string> toolkit_candidates(const std::string& stem, Toolkit newest,
                                            const std::string& first_folder = "",
                                            const std::string& companion = "");

// NVRTC. Each function uses the one that toolkit_candidates finds for `newest`. The rest is in cuda.h.

Component nvrtc_component(Toolkit newest);

/// `13.0`. Throws an Error without NVRTC, as do the functions below.
std::string nvrtc_version(Toolkit newest);
/// NVRTC's build and its options: all that compile_for depends on beside the source.
std::string nvrtc_identity(Toolkit newest, const std::string& arch);
/// In ascending order: 75, 80, ...
std::vector<int> architectures(Toolkit newest);
CudaCode compile_for(Toolkit newest, const std::string& source, const std::string& arch);

}  // namespace braze::detail::cuda
