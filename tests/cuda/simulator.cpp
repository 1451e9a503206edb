#include "tests/cuda/simulator.h"

#include <fmt/core.h>

#include "runtime/cpu/shared_library.h"

namespace braze::detail::cuda::testing {

bool lacks_nvrtc() { return skipped(!nvrtc_available(), "NVRTC"); }
bool lacks_gpu() { return lacks_nvrtc() || skipped(device_count() == 0, "a GPU or the simulator"); }
bool lacks_simulator() { return lacks_gpu() || skipped(!SIMULATOR(gpusimSet), "the simulator"); }

std::vector<std::string> checked_architectures() {
  return {"sm_75", "sm_90", fmt::format("sm_{}", architectures(Toolkit::cuda13).back())};
}

void* driver_symbol(const char* name) {
  static const SharedLibrary driver("BRAZE_CUDA_DRIVER", {"libcuda.so.1"});
  return driver.find(name);
}

GpusimStatus simulator_status() {
  GpusimStatus status{};
  SIMULATOR(gpusimGetStatus)(&status);
  return status;
}

std::vector<GpusimCounters> launches_since(uint64_t first) {
  std::vector<GpusimCounters> launches(SIMULATOR(gpusimLaunchCount)() - first);
  for (size_t i = 0; i < launches.size(); ++i) SIMULATOR(gpusimGetCounters)(first + i, &launches[i]);
  return launches;
}

}  // namespace braze::detail::cuda::testing
