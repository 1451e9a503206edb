#pragma once

#include <braze/runtime.h>

#include <atomic>
#include <cstdint>
#include <functional>

// What braze keeps between calls. <braze/runtime.h> has the limits, which caches.cpp holds.
//
// A call looks for its work in four places. Each is slower than the one before it, and serves more calls:
//
// 1. Plans (plan_cache.h), by the dtypes, sizes, strides and alignment of the arguments. A hit only launches.
// 2. Kernels (kernel_cache.h), by their key (codegen/schedule/key.h), which leaves out sizes and names. So a
//    plan for a new batch size usually finds every kernel here, and only computes its parameters.
// 3. Machine code, in a second KernelCache, by its source. A new key is printed, and may turn out to have the
//    source of another. GPUs of one architecture share this tier.
// 4. Files (disk_cache.h), by the source, the compiler's version and options, and the processor or the GPU's
//    architecture. That is all that a compiler is given, so any build of braze on any machine can share them.
//
// Only a miss in all four compiles. Whoever uses something owns it by a shared pointer: a running call holds
// its plan, and a plan its kernels. So a cache can drop anything at any time, and any thread may call the
// functions below at any time.

namespace braze::detail {

/// Totals for the process.
template <class Count>
struct CacheCounts {
  Count plans{};         ///< Made so far.
  Count compilations{};  ///< Kernels that LLVM or NVRTC has compiled.
  Count disk_hits{};     ///< Kernels that were read from the disk cache instead.
  Count kernels{};       ///< Loaded now.
  Count pooled_bytes{};  ///< Idle now, on all devices.
};
using CacheStatistics = CacheCounts<int64_t>;

CacheStatistics cache_statistics();
/// For the caches themselves to count in.
CacheCounts<std::atomic<int64_t>>& cache_counters();

/// While it lives, release_caches() calls `release`. Make it the last member of what that touches.
class Releasable {
 public:
  /// In the order of their release: each may hold those after it.
  enum class Tier : uint8_t { plans, kernels, memory };

  explicit Releasable(std::function<void()> release, Tier tier = Tier::plans);
  Releasable(const Releasable&) = delete;
  Releasable& operator=(const Releasable&) = delete;
  ~Releasable();

 private:
  friend void braze::release_caches();
  std::function<void()> release_;
  Tier tier_;
  uint64_t number_;
};

}  // namespace braze::detail
