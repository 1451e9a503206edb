#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cache/caches.h"

namespace braze::detail {

/// What a back end made of each source. It keeps all that are in use, and CacheLimits::kernels more.
class KernelCache {
 public:
  using Made = std::shared_ptr<const void>;

  /// For each source, what is kept, or else `make(its position)`. Those calls run on up to `threads` threads,
  /// and however many want one source, it is made once. What is made is destroyed before its source is made
  /// again.
  std::vector<Made> get(std::span<const std::string> sources, int threads,
                        const std::function<Made(size_t)>& make);

 private:
  struct Entry;
  void shrink_to(size_t idle);

  Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  uint64_t clock_ = 0;
  Releasable releasable_{[this] { shrink_to(0); }, Releasable::Tier::kernels};
};

}  // namespace braze::detail
