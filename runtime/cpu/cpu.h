#pragma once

#include <string>
#include <vector>

#include "runtime/exec/device.h"

/// Controls of the CPU device. The device itself is `cpu_device()`.
namespace braze::detail::cpu {

/// The most threads that one kernel or product uses; 0 restores the default, which is OpenMP's
/// (`OMP_NUM_THREADS`) or else the number of cores that the process may use. Kernels give the same bits with
/// any number.
void set_threads(int count);
/// Always 1 in the child of a fork.
int threads();

using Task = void (*)(void* context, int index);
/// Calls `task(context, i)` once for each i below `count`, on any threads and in any order, and returns
/// when all calls have. Tasks do not throw or wait for each other. `count` is at most threads().
using ParallelFor = void (*)(int count, Task task, void* context);
/// Runs all parallel work on the host program's own pool. Null restores the default.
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
