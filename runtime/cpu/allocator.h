#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cache/caches.h"

namespace braze::detail::cpu {

/// Host memory that is kept when released, because page faults on a fresh output cost more than the
/// kernel that fills it. Any thread may use it.
class Allocator {
 public:
  /// Keeps as many idle bytes as CacheLimits says; those released longest ago go first.
  Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  /// Aligned to 64 bytes. Throws an Error if the system has no more, even with the cache emptied.
  void* allocate(size_t bytes);
  /// `bytes` is what allocate() was given.
  void release(void* memory, size_t bytes) noexcept;

  void empty_cache();

 private:
  /// Written into an idle block, so that releasing needs no memory.
  struct Idle {
    Idle *newer, *older;
    uint64_t released;
  };
  /// The idle blocks of one size.
  struct Bin {
    Idle *newest = nullptr, *oldest = nullptr;
  };

  void unlink(int bin, Idle* block);
  void shrink_to(size_t bytes);

  Mutex mutex_;
  std::vector<Bin> bins_;
  std::atomic<int64_t> default_limit_ = 0;  ///< Found by the first allocation.
  size_t cached_ = 0;
  uint64_t clock_ = 0;
  Releasable releasable_{[this] { empty_cache(); }, Releasable::Tier::memory};
};

}  // namespace braze::detail::cpu
