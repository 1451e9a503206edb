#include "runtime/cpu/parallel.h"

#include <pthread.h>

#include <cstdlib>
#include <exception>
#include <thread>

#include "ir/base/error.h"
#include "ir/base/locks.h"
#include "runtime/cpu/container.h"
#include "runtime/cpu/headroom.h"

// ThreadSanitizer cannot see OpenMP's synchronisation, and would report every kernel as a race.
#if defined(__SANITIZE_THREAD__)
#define BRAZE_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BRAZE_TSAN
#endif
#endif

#if defined(_OPENMP) && !defined(BRAZE_TSAN)
#include <omp.h>

#include "runtime/cpu/backoff.h"
#define BRAZE_OPENMP
#endif

namespace braze::detail::cpu {
namespace {

/// More threads than the quota pays for would use it up early in each period, and then all be stopped.
int within_cpu_quota(int count) {
  return static_cast<int>(std::min<int64_t>(count, container_limits().cores.value_or(count)));
}

#ifdef BRAZE_OPENMP

constexpr bool built_with_openmp = true;

// LLVM's OpenMP survives a fork only once it has started, so it starts before there are threads. A thread
// that delays a fork may need the locks that its fork handler then takes.
[[maybe_unused]] const bool openmp_has_started = [] {
  omp_get_dynamic();
  ForkDelay::precede_libraries();
  return true;
}();

int default_threads() {
  const int count = omp_get_max_threads();
  return std::getenv("OMP_NUM_THREADS") ? count : within_cpu_quota(count);
}

/// Each thread that calls OpenMP has a team of its own. Starts those of `count` that it lacks.
void grow_team(int count) {
  thread_local int started = 1;
#ifdef KMP_VERSION_MAJOR
  // The threads of LLVM's OpenMP allocate as they start, so their heaps compete with the next ones' stacks.
  constexpr size_t heap = thread_heap_bytes;
#else
  constexpr size_t heap = 0;
  // GCC's OpenMP, unlike LLVM's, ends the threads that a team of two or more does not need.
  if (count > 1) started = std::min(started, count);
#endif
  if (count <= started) return;
  pthread_attr_t defaults;
  size_t stack = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  const Headroom room((count - started) * (stack + heap));
#pragma omp parallel num_threads(count)
  std::this_thread::yield();  // A compiler drops a region that is empty.
  started = count;
}

int exchange_openmp_limit(int count) {
  const int previous = omp_get_max_threads();
  omp_set_num_threads(count);
  return previous;
}

void default_parallel_for(int count, Task task, void* context) {
  using Clock = Backoff::Clock;
  thread_local Backoff backoff;
  const Clock::time_point start = Clock::now();
  if (!backoff.allows_threads(start)) {
    for (int i = 0; i < count; ++i) task(context, i);
    return;
  }
  grow_team(count);
  Clock::rep first_task = 0, all_tasks = 0;
#pragma omp parallel for num_threads(count) schedule(static, 1) reduction(+ : all_tasks)
  for (int i = 0; i < count; ++i) {
    const Clock::time_point begun = Clock::now();
    task(context, i);
    const Clock::rep took = (Clock::now() - begun).count();
    all_tasks += took;
    if (i == 0) first_task = took;
  }
  // Each estimate can be too high: the first task may do the others' work, and they may be interrupted.
  backoff.record(start, Clock::now(), Clock::duration(std::min(count * first_task, all_tasks)));
}

#else

constexpr bool built_with_openmp = false;

int default_threads() {
  return within_cpu_quota(static_cast<int>(std::max(1U, std::thread::hardware_concurrency())));
}

void grow_team(int) {}

int exchange_openmp_limit(int count) { return count; }

void default_parallel_for(int count, Task task, void* context) {
  std::vector<std::thread> helpers;
  helpers.reserve(count);
  for (int i = 1; i < count; ++i) {
    try {
      helpers.emplace_back(task, context, i);
    } catch (const std::exception&) {
      task(context, i);
    }
  }
  task(context, 0);
  for (std::thread& helper : helpers) helper.join();
}

#endif

std::atomic<int> chosen_threads = 0, unchosen_threads = 0;
std::atomic<ParallelFor> host_parallel_for = nullptr;

// A child has none of its parent's threads, and a pool that expects them would wait for ever.
std::atomic<bool> forked = false;
[[maybe_unused]] const int watching_forks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void set_threads(int count) {
  if (count < 0) fail("the number of threads cannot be {}", count);
  chosen_threads = count;
}

int threads() {
  if (forked) return 1;
  if (unchosen_threads == 0) unchosen_threads = default_threads();
  const int chosen = chosen_threads;
  return chosen != 0 ? chosen : unchosen_threads.load();
}

void set_parallel_for(ParallelFor replacement) { host_parallel_for = replacement; }

void parallel_for(int count, Task task, void* context) {
  const ParallelFor host = host_parallel_for;
  (host ? host : default_parallel_for)(count, task, context);
}

bool uses_openmp() { return built_with_openmp && host_parallel_for == nullptr; }

OpenMpLimit::OpenMpLimit(int count) {
  grow_team(count);
  // A library's threads allocate, which a kernel's do not. Their heaps outlive them.
  thread_local int heaps = 1;
  if (count > heaps) {
    const Headroom room((count - heaps) * thread_heap_bytes);
    heaps = count;
  }
  previous_ = exchange_openmp_limit(count);
}

OpenMpLimit::~OpenMpLimit() { exchange_openmp_limit(previous_); }

bool OpenMpLimit::works() { return built_with_openmp; }

Component threads_component() {
  const char* kind = uses_openmp() ? "OpenMP" : host_parallel_for ? "the program's pool" : "plain threads";
  return {"CPU threads", true, fmt::format("{} ({})", threads(), kind)};
}

}  // namespace braze::detail::cpu
