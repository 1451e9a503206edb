#pragma once

#include <vector>

#include "runtime/cache/caches.h"
#include "runtime/compile/executor.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {

using Values = std::vector<double>;

/// 0, 1, 2, ... in row-major order.
inline Tensor counting(const Shape& sizes, Device& device = cpu_device()) {
  Values values(numel(sizes));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
  return testing::tensor_of(sizes, values).copy_to(device);
}

inline Values values_of(const Datum& tensor) {
  const HostTensor host = Tensor(tensor).to_host();
  Values values;
  for (int64_t i = 0; i < host.type().numel(); ++i) values.push_back(host.get(i).to_double());
  return values;
}

/// Starts a test with empty caches and these limits, and puts the defaults back.
struct FreshCaches {
  explicit FreshCaches(const CacheLimits& limits = {}) {
    release_caches();
    set_cache_limits(limits);
    start = cache_statistics();
  }
  ~FreshCaches() { set_cache_limits({}); }

  int64_t plans() const { return cache_statistics().plans - start.plans; }
  int64_t compilations() const { return cache_statistics().compilations - start.compilations; }
  int64_t disk_hits() const { return cache_statistics().disk_hits - start.disk_hits; }
  int64_t kernels() const { return cache_statistics().kernels - start.kernels; }

  CacheStatistics start;
};

}  // namespace braze::detail::test
