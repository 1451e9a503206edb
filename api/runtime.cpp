#include <braze/runtime.h>

#include "api/trace/traced.h"
#include "runtime/cache/caches.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "runtime/exec/random.h"

namespace braze {

void set_seed(uint64_t seed) {
  detail::api::refuse_while_tracing("set_seed");
  detail::set_seed(seed);
}

void set_threads(int count) { detail::cpu::set_threads(count); }

int threads() { return detail::cpu::threads(); }

void set_parallel_for(ParallelFor replacement) { detail::cpu::set_parallel_for(replacement); }

Statistics statistics() {
  const detail::CacheStatistics counts = detail::cache_statistics();
  return {.traces = detail::api::traces_recorded(),
          .plans = counts.plans,
          .compilations = counts.compilations,
          .disk_hits = counts.disk_hits,
          .kernels = counts.kernels,
          .pooled_bytes = counts.pooled_bytes};
}

std::vector<Component> components(DeviceKind kind) {
  return kind == DeviceKind::cpu ? detail::cpu::components() : detail::cuda::components();
}

bool has_compiler(DeviceKind kind) {
  return kind == DeviceKind::cpu ? detail::cpu::jit_available() : detail::cuda::nvrtc_available();
}

void load_compiler(DeviceKind kind) {
  kind == DeviceKind::cpu ? detail::cpu::load_compiler() : detail::cuda::load_compiler();
}

}  // namespace braze
