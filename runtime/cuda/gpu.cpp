#include "runtime/cuda/gpu.h"

#include <array>
#include <cstdlib>
#include <memory>

#include "ir/base/error.h"
#include "ir/base/locks.h"

namespace braze::detail::cuda {

Gpu& Gpu::get(int ordinal) {
  static Mutex mutex;
  static auto& gpus = *new std::vector<std::unique_ptr<Gpu>>;  // In the order of their first use.
  const Driver& driver = Driver::get();
  const std::lock_guard lock(mutex);
  for (const auto& gpu : gpus) {
    if (gpu->ordinal_ != ordinal) continue;
    if (!gpu->context_.was_reset()) return *gpu;
    gpu->allocator_.abandon();
  }
  gpus.push_back(std::unique_ptr<Gpu>(new Gpu(driver, ordinal)));
  // Registered after the driver has made a context, this runs before the driver's own exit handlers. Each
  // gives back one GPU, so that whatever came to use that GPU later, such as cuBLAS, has left it by then.
  std::atexit([] {
    static size_t done = 0;
    const std::lock_guard exiting(mutex);
    gpus[gpus.size() - ++done]->shut_down();
  });
  return *gpus.back();
}

std::string Gpu::describe(int ordinal) {
  const Driver& driver = Driver::get();
  const int device = driver.device(ordinal);
  std::array<char, 256> name{};
  size_t bytes = 0;
  driver.check(driver.cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
  driver.check(driver.cuDeviceTotalMem(&bytes, device), "cuDeviceTotalMem");
  return fmt::format("{}, sm_{}, {:.0f} GiB", name.data(), driver.capability(ordinal),
                     static_cast<double>(bytes) / (1 << 30));
}

Gpu::Gpu(const Driver& driver, int ordinal)
    : driver_(driver),
      ordinal_(ordinal),
      capability_(driver.capability(ordinal)),
      context_(driver, ordinal) {}

void Gpu::free_idle() {
  const ContextScope scope = enter();
  streams_.free_idle();
  modules_.unload_retired(1);
  allocator_.empty_cache();
}

void Gpu::release_caches() {
  if (context_.is_usable())
    free_idle();
  else if (context_.was_reset())
    allocator_.abandon();
}

void Gpu::shut_down() noexcept {
  // Nobody is left to hear of an error. After a reset, in a forked child, or with a driver that has already
  // shut down, there is nothing to give back.
  Context context = context_.handle();
  const bool is_usable = context_.close() && driver_.cuCtxPushCurrent(context) == Status::success;
  const std::unordered_set<Address> blocks = allocator_.abandon();
  if (is_usable) {
    driver_.cuCtxSynchronize();
    for (const Address address : blocks) driver_.cuMemFree(address);
    modules_.shut_down();
    streams_.shut_down();
    driver_.cuCtxPopCurrent(&context);
  }
  if (is_usable || context_.was_reset()) context_.release();
}

}  // namespace braze::detail::cuda
