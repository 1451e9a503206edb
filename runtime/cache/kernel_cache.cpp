#include "runtime/cache/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

/// A compiler's own statics are destroyed at exit, after which it would crash.
std::atomic<bool> compilers_are_gone = false;

KernelCache::Made make_unless_exiting(const std::function<KernelCache::Made(size_t)>& make, size_t position) {
  if (compilers_are_gone) fail("cannot compile while the program exits. Make the same call once before that");
  KernelCache::Made made = make(position);
  // Registered once those statics exist, so that it runs ahead of their destructors.
  [[maybe_unused]] static const int watching_exit = std::atexit([] { compilers_are_gone = true; });
  return made;
}

/// Threads of its own, rather than the kernels' pool: these tasks are long, and may wait for each other.
/// The caller delays forks.
void run_side_by_side(size_t count, int threads, const std::function<void(size_t)>& task) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        task(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(count);
  try {
    while (helpers.size() + 1 < std::min<size_t>(count, threads))
      helpers.emplace_back([&] {
        ForkDelay::inherit();
        work();
      });
  } catch (const std::exception&) {  // Those that started do it all.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& error : errors)
    if (error) std::rethrow_exception(error);
}

}  // namespace

struct KernelCache::Entry {
  Mutex mutex;  ///< Held while it is made.
  std::atomic<bool> ready = false;
  Made made;
  uint64_t used = 0;
};

std::vector<KernelCache::Made> KernelCache::get(std::span<const std::string> sources, int threads,
                                                const std::function<Made(size_t)>& make) {
  std::vector<std::shared_ptr<Entry>> wanted;
  std::vector<size_t> missing;
  {
    const std::scoped_lock lock(mutex_);
    ++clock_;
    for (const std::string& source : sources) {
      std::shared_ptr<Entry>& entry = entries_[source];
      if (!entry) entry = std::make_shared<Entry>();
      if (!entry->ready && entry->used != clock_) missing.push_back(wanted.size());
      entry->used = clock_;
      wanted.push_back(entry);
    }
  }
  if (!missing.empty()) {
    shrink_to(cache_limits().kernels);
    const ForkDelay delay;
    run_side_by_side(missing.size(), threads, [&](size_t i) {
      Entry& entry = *wanted[missing[i]];
      const std::scoped_lock lock(entry.mutex);
      if (!entry.ready) entry.made = make_unless_exiting(make, missing[i]);
      entry.ready = true;
    });
  }
  std::vector<Made> made;
  for (const std::shared_ptr<Entry>& entry : wanted) made.emplace_back(entry, entry->made.get());
  return made;
}

void KernelCache::shrink_to(size_t idle) {
  const std::scoped_lock lock(mutex_);
  std::vector<decltype(entries_)::iterator> unused;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry)
    if (entry->second.use_count() == 1) unused.push_back(entry);
  std::sort(unused.begin(), unused.end(), [](auto a, auto b) { return a->second->used > b->second->used; });
  for (size_t i = idle; i < unused.size(); ++i) entries_.erase(unused[i]);
}

}  // namespace braze::detail
