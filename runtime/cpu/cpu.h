#pragma once

#include <braze/runtime.h>

#include <string>
#include <vector>

#include "runtime/exec/device.h"

/// Controls of the CPU device. The device itself is `cpu_device()`.
namespace braze::detail::cpu {

/// The most threads that one kernel or product uses; 0 restores the default. Kernels give the same bits with
/// any number.
void set_threads(int count);
/// Always 1 in the child of a fork.
int threads();
void set_parallel_for(ParallelFor replacement);

/// Gives the memory that is kept for reuse back to the system.
void empty_pool();

/// Whether a usable libLLVM was found. Opens it on the first call.
bool jit_available();
/// Opens and starts LLVM now rather than in the first compilation. Throws an Error if it is missing.
void load_compiler();

/// LLVM, oneDNN, the instruction set and the threads, for `braze info`.
std::vector<Component> components();

/// The LLVM IR that the CPU device compiles for `kernel` on this host, with the graph's names in comments.
/// Needs no LLVM.
std::string source(const Kernel& kernel);

}  // namespace braze::detail::cpu
