#pragma once

#include <braze/device.h>

#include <cstdint>
#include <string>
#include <vector>

// Settings and counts of the whole process. Any thread may call these at any time.

namespace braze {

/// Restarts the sequence that random ops draw from. Until it is called, the seed is 0.
BRAZE_API void set_seed(uint64_t seed);

/// The most threads that one CPU kernel or product uses. 0 restores the default, which is OpenMP's
/// (`OMP_NUM_THREADS`) or else the number of cores that the process may use.
BRAZE_API void set_threads(int count);
BRAZE_API int threads();

/// Calls `task(context, i)` once for each i below `count`, on any threads and in any order, and returns when
/// all calls have. Tasks do not throw or wait for each other, and `count` is at most threads().
using ParallelFor = void (*)(int count, void (*task)(void* context, int index), void* context);
/// Runs all parallel work on the host program's own pool. Null restores the default.
BRAZE_API void set_parallel_for(ParallelFor replacement);

struct Statistics {
  int64_t traces = 0;        ///< How often a function has been traced.
  int64_t plans = 0;         ///< One is made for each new kind of arguments of a graph.
  int64_t compilations = 0;  ///< Kernels that LLVM or NVRTC has compiled.
  int64_t disk_hits = 0;     ///< Kernels that were read from the disk cache instead.
  int64_t kernels = 0;       ///< Loaded now.
  int64_t pooled_bytes = 0;  ///< Idle memory that is kept for reuse now, on all devices.
};
BRAZE_API Statistics statistics();

/// The work of one call.
struct CallCounts {
  int64_t kernels = 0;  ///< Launches of generated kernels.
  int64_t library_calls = 0;
  int64_t interpreted = 0;    ///< Tensor ops that the reference evaluator ran.
  int64_t plans = 0;          ///< How many it had to make.
  int64_t scratch_bytes = 0;  ///< The most memory that intermediates took at once.
  double compile_ms = 0;      ///< Planning, printing and compiling.
  double plan_ms = 0;         ///< The part of compile_ms that is planning.
};

struct CacheLimits {
  int64_t plans = 1024;    ///< For each trace or loaded graph. A function keeps as many traces, up to 256.
  int64_t kernels = 1024;  ///< For each device, beside those that plans still use.
  /// Idle memory that each device keeps. Negative means an eighth of what the process may use of the host's
  /// memory, or half of a GPU's.
  int64_t pooled_bytes = -1;
  int64_t disk_bytes = int64_t{256} << 20;
};
BRAZE_API CacheLimits cache_limits();
/// A cache meets its new limit when it next grows.
BRAZE_API void set_cache_limits(const CacheLimits& limits);
/// Forgets every plan and kernel in memory, and gives idle memory back. Functions keep their traces, and go
/// on working.
BRAZE_API void release_caches();

struct DiskCacheSummary {
  std::string folder;   ///< Empty if there is none.
  std::string problem;  ///< Why the cache is not used; empty if it is.
  int64_t entries = 0, bytes = 0;
};
BRAZE_API DiskCacheSummary disk_cache_summary();
/// Removes the compiled kernels from the disk, and no other file. Gives what is left.
BRAZE_API DiskCacheSummary clear_disk_cache();

/// A library that braze opens at run time, or a part of the machine.
struct Component {
  std::string name;
  bool found = false;
  std::string detail;  ///< Its version and path, or why it is missing and how to get it.
};
/// Opens all that this kind of device can use: LLVM and oneDNN, or the driver, the GPUs, NVRTC and cuBLAS.
BRAZE_API std::vector<Component> components(DeviceKind kind);
/// Whether there is an LLVM, or an NVRTC.
BRAZE_API bool has_compiler(DeviceKind kind);
/// Starts LLVM or NVRTC now, rather than in the first compilation. Throws an Error that says how to get it.
BRAZE_API void load_compiler(DeviceKind kind);

}  // namespace braze
