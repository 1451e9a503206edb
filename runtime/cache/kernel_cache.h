#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cache/caches.h"

namespace braze::detail {

/// Calls `task` with each number below `count`, on up to `threads` threads, and then throws the first error.
/// Throws an Error if the program is exiting, since compilers would crash.
void compile_side_by_side(size_t count, int threads, const std::function<void(size_t)>& task);

/// What a back end made for each key; see caches.h. It keeps all that are in use and, with `keeps_idle`,
/// CacheLimits::kernels more.
template <class Key, class Made>
class KernelCache {
 public:
  explicit KernelCache(bool keeps_idle = true) : keeps_idle_(keeps_idle) {}

  /// For each key, what is kept, or else `make(key)`. Those calls run on up to `threads` threads, and however
  /// many want one key, it is made once. What is made is destroyed before its key is made again.
  std::vector<std::shared_ptr<const Made>> get(std::vector<Key> keys, int threads,
                                               const std::function<Made(const Key&)>& make) {
    std::vector<std::shared_ptr<Entry>> wanted;
    std::vector<std::pair<const Key*, Entry*>> missing;
    {
      const std::scoped_lock lock(mutex_);
      ++clock_;
      for (Key& key : keys) {
        auto& [kept, entry] = *entries_.try_emplace(std::move(key)).first;
        if (!entry) entry = std::make_shared<Entry>();
        if (!entry->ready && entry->used != clock_) missing.emplace_back(&kept, entry.get());
        entry->used = clock_;
        wanted.push_back(entry);
      }
    }
    if (!missing.empty()) {
      shrink_to(keeps_idle_ ? cache_limits().kernels : 0);
      compile_side_by_side(missing.size(), threads, [&](size_t i) {
        const auto [key, entry] = missing[i];
        const std::scoped_lock lock(entry->mutex);
        if (!entry->ready) entry->made = make(*key);
        entry->ready = true;
      });
    }
    std::vector<std::shared_ptr<const Made>> made;
    for (const std::shared_ptr<Entry>& entry : wanted) made.emplace_back(entry, &entry->made);
    return made;
  }

 private:
  struct Entry {
    Mutex mutex;  ///< Held while it is made.
    std::atomic<bool> ready = false;
    Made made;
    uint64_t used = 0;
  };

  void shrink_to(size_t idle) {
    const std::scoped_lock lock(mutex_);
    std::vector<typename decltype(entries_)::iterator> unused;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry)
      if (entry->second.use_count() == 1) unused.push_back(entry);
    std::sort(unused.begin(), unused.end(), [](auto a, auto b) { return a->second->used > b->second->used; });
    for (size_t i = idle; i < unused.size(); ++i) entries_.erase(unused[i]);
  }

  const bool keeps_idle_;
  Mutex mutex_;
  std::unordered_map<Key, std::shared_ptr<Entry>> entries_;
  uint64_t clock_ = 0;
  Releasable releasable_{[this] { shrink_to(0); }, Releasable::Tier::kernels};
};

}  // namespace braze::detail
