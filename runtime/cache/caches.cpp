#include "runtime/cache/caches.h"

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "ir/base/error.h"
#include "ir/base/locks.h"

namespace braze {
namespace detail {
namespace {

constinit CacheCounts<std::atomic<int64_t>> counters;

/// The mutex is not held during a release, which takes the cache's own lock and may destroy other caches.
/// Its users delay forks throughout, since a child must not inherit a thread's wait either.
struct Members {
  std::mutex releasing, mutex;
  std::condition_variable finished;
  std::map<std::pair<Releasable::Tier, uint64_t>, Releasable*> all;
  const Releasable* busy = nullptr;
  uint64_t made = 0;
};

Members& members() {
  static Members& instance = *new Members;  // Functions in static storage may outlive any destructor.
  return instance;
}

}  // namespace

CacheStatistics cache_statistics() {
  return {counters.plans, counters.compilations, counters.disk_hits, counters.kernels, counters.pooled_bytes};
}

CacheCounts<std::atomic<int64_t>>& cache_counters() { return counters; }

Releasable::Releasable(std::function<void()> release, Tier tier) : release_(std::move(release)), tier_(tier) {
  const ForkDelay delay;
  Members& m = members();
  const std::scoped_lock lock(m.mutex);
  number_ = ++m.made;
  m.all.emplace(std::pair(tier_, number_), this);
}

Releasable::~Releasable() {
  const ForkDelay delay;
  Members& m = members();
  std::unique_lock lock(m.mutex);
  m.all.erase({tier_, number_});
  m.finished.wait(lock, [&] { return m.busy != this; });
}

}  // namespace detail

namespace {

// Each is read on its own, on paths too hot for a lock.
constinit std::atomic<int64_t> most_plans = CacheLimits().plans, most_kernels = CacheLimits().kernels,
                               most_pooled = CacheLimits().pooled_bytes,
                               most_on_disk = CacheLimits().disk_bytes;

}  // namespace

CacheLimits cache_limits() { return {most_plans, most_kernels, most_pooled, most_on_disk}; }

void set_cache_limits(const CacheLimits& limits) {
  if (limits.plans < 1 || limits.kernels < 0 || limits.disk_bytes < 0)
    detail::fail(
        "cannot keep {} plans, {} kernels and {} bytes on disk: it takes one plan, and none is negative",
        limits.plans, limits.kernels, limits.disk_bytes);
  most_plans = limits.plans;
  most_kernels = limits.kernels;
  most_pooled = limits.pooled_bytes;
  most_on_disk = limits.disk_bytes;
}

void release_caches() {
  using namespace detail;
  const ForkDelay delay;
  Members& m = members();
  const std::scoped_lock one_at_a_time(m.releasing);
  const auto finish = [&](const Releasable*) {
    const std::scoped_lock lock(m.mutex);
    m.busy = nullptr;
    m.finished.notify_all();
  };
  std::unique_lock lock(m.mutex);
  const uint64_t newest = m.made;
  for (auto next = m.all.begin(); next != m.all.end();) {
    const auto [key, member] = *next;
    if (key.second <= newest) {
      m.busy = member;
      lock.unlock();
      {
        const std::unique_ptr<const Releasable, decltype(finish)> busy(member, finish);
        member->release_();
      }
      lock.lock();
    }
    next = m.all.upper_bound(key);
  }
}

}  // namespace braze
