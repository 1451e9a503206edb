#include "ir/base/locks.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace braze::detail {
namespace {

/// How many threads delay forks. They count on separate cache lines, so that warm calls do not contend.
struct alignas(64) DelayCount {
  std::atomic<int> threads = 0;
};
constinit std::array<DelayCount, 64> delay_counts;
constinit std::atomic<size_t> next_delay_count = 0;

struct ThreadDelays {
  DelayCount* count = nullptr;
  int depth = 0;          ///< How many delays the thread holds.
  int fork_handlers = 0;  ///< How many handlers have prepared the fork that it is in.
};
constinit thread_local ThreadDelays own_delays;

/// The thread that forks holds the mutex and sets the flag.
constinit std::mutex fork_mutex;
constinit std::atomic<bool> fork_is_pending = false;

void prepare_fork() {
  if (own_delays.fork_handlers++ > 0) return;
  // Other threads may be waiting for a lock that this one holds, so it cannot wait for them.
  if (own_delays.depth > 0) return;
  fork_mutex.lock();
  fork_is_pending = true;
  for (const DelayCount& count : delay_counts)
    while (count.threads != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void finish_fork_in_parent() {
  if (--own_delays.fork_handlers > 0 || own_delays.depth > 0) return;
  fork_is_pending = false;
  fork_mutex.unlock();
}

void finish_fork_in_child() {
  // Another thread may have counted itself just before it saw the flag.
  for (DelayCount& count : delay_counts) count.threads = own_delays.depth > 0 && &count == own_delays.count;
  finish_fork_in_parent();
}

[[maybe_unused]] const bool handles_forks = (ForkDelay::precede_libraries(), true);

}  // namespace

void ForkDelay::begin() {
  ThreadDelays& own = own_delays;
  if (own.depth++ > 0) return;
  if (!own.count) own.count = &delay_counts[next_delay_count++ % delay_counts.size()];
  ++own.count->threads;
  // The thread that forks may call braze from a fork handler of its own.
  if (!fork_is_pending || own.fork_handlers > 0) return;
  --own.count->threads;
  const std::scoped_lock after_the_fork(fork_mutex);
  ++own.count->threads;
}

void ForkDelay::end() {
  ThreadDelays& own = own_delays;
  if (--own.depth == 0) --own.count->threads;
}

void ForkDelay::inherit() { ++own_delays.depth; }

// fork() runs the handlers that were registered last first.
void ForkDelay::precede_libraries() {
  pthread_atfork(prepare_fork, finish_fork_in_parent, finish_fork_in_child);
}

}  // namespace braze::detail
