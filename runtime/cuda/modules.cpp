#include "runtime/cuda/modules.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/base/error.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/gpu.h"

namespace braze::detail::cuda {
namespace {

/// Unloading waits for the GPU, so it is done in batches.
constexpr size_t most_retired = 64;

bool is_refusal(Status status) {
  return status == Status::no_binary_for_gpu || status == Status::invalid_image ||
         status == Status::invalid_source || status == Status::unsupported_ptx_version;
}

}  // namespace

Modules::Modules(Gpu& gpu) : gpu_(gpu), driver_(gpu.driver()), toolkit_(newest_for_gpu(gpu.capability())) {}

std::vector<std::shared_ptr<const Modules::Loaded>> Modules::functions(
    std::span<const Kernel* const> kernels) {
  std::vector<Key> keys;
  for (const Kernel* kernel : kernels) keys.push_back(key_of(without_names(*kernel)));
  unload_retired(most_retired);
  return cache_.get(std::move(keys), cpu::threads(), [&](const Key& key) { return load(key); });
}

Modules::Loaded Modules::load(const Key& key) {
  Source source = print(key);
  const std::shared_ptr<const std::string> binary = binary_of(std::exchange(source.text, {}));
  const ContextScope scope = gpu_.enter();
  const RelaxedCapture relaxed(driver_);
  ModuleHandle module = load_image(*binary);
  {
    const std::scoped_lock lock(mutex_);
    live_.insert(module);
  }
  ++cache_counters().kernels;
  const std::shared_ptr<OpaqueModule> owner(module, [this](ModuleHandle old) {
    --cache_counters().kernels;
    const std::scoped_lock lock(mutex_);
    if (live_.erase(old)) retired_.push_back(old);
  });
  FunctionHandle function = nullptr;
  // A driver that loads lazily takes the memory for the code only now.
  driver_.check(
      gpu_.with_room([&] { return driver_.cuModuleGetFunction(&function, module, source.entry.c_str()); }),
      "cuModuleGetFunction");
  return {std::move(source), {owner, function}};
}

void Modules::unload_retired(size_t count) {
  const std::scoped_lock lock(mutex_);
  if (retired_.size() < count) return;
  const ContextScope scope = gpu_.enter();
  const RelaxedCapture relaxed(driver_);
  if (!gpu_.streams().wait()) return;
  for (; !retired_.empty(); retired_.pop_back())
    driver_.check(driver_.cuModuleUnload(retired_.back()), "cuModuleUnload");
}

/// The GPU's own, or else the newest before it, whose PTX the driver can translate.
int Modules::architecture() const {
  const std::vector<int> known = architectures(toolkit_);
  const auto newer = std::upper_bound(known.begin(), known.end(), gpu_.capability());
  if (newer == known.begin())
    fail(
        "this GPU is sm_{}, and NVRTC {} only compiles for sm_{} and newer. Set BRAZE_NVRTC to the libnvrtc "
        "of an older CUDA",
        gpu_.capability(), nvrtc_version(toolkit_), known.front());
  return *std::prev(newer);
}

std::shared_ptr<const std::string> Modules::binary_of(const std::string& source) {
  static auto& binaries = *new KernelCache<std::string, std::string>;  // Usable by exit handlers.
  const int target = architecture();
  // Once the driver refuses cubins, none is made. The keys stay the same, so that a new process finds the
  // PTX.
  const std::string key =
      fmt::format("{} {} {}\n{}", static_cast<int>(toolkit_), target, target == gpu_.capability(), source);
  const auto make = [&](const std::string&) {
    const std::string arch = fmt::format("{}_{}", target == gpu_.capability() ? "sm" : "compute", target);
    return disk_cache::fetch(nvrtc_identity(toolkit_, arch) + source, [&] {
      const CudaCode compiled =
          compile_for(toolkit_, source, refuses_cubins_ ? fmt::format("compute_{}", target) : arch);
      ++cache_counters().compilations;
      return compiled.ptx + '\0' + compiled.cubin;
    });
  };
  return binaries.get({key}, 1, make).front();
}

ModuleHandle Modules::load_image(const std::string& binary) {
  ModuleHandle module = nullptr;
  const std::string cubin = binary.substr(binary.find('\0') + 1);  // A copy, so that it is aligned.
  if (!refuses_cubins_ && !cubin.empty()) {
    const Status status = gpu_.with_room(
        [&] { return driver_.cuModuleLoadDataEx(&module, cubin.data(), 0, nullptr, nullptr); });
    if (!is_refusal(status)) {
      driver_.check(status, "cuModuleLoadDataEx");
      return module;
    }
    refuses_cubins_ = true;
  }

  std::array<char, 4096> log{};
  std::array options = {JitOption::error_log_buffer, JitOption::error_log_buffer_size};
  const Status status = gpu_.with_room([&] {
    std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    return driver_.cuModuleLoadDataEx(&module, binary.c_str(), options.size(), options.data(), values.data());
  });
  if (status == Status::unsupported_ptx_version)
    fail(
        "the NVIDIA driver supports CUDA {0}, and cannot load what NVRTC {1} makes. Update the driver, or "
        "set BRAZE_NVRTC to the libnvrtc of CUDA {0} or older",
        driver_.version(), nvrtc_version(toolkit_));
  if (status == Status::jit_compiler_not_found || status == Status::jit_compilation_disabled)
    fail(
        "this GPU (sm_{}) needs the driver to compile PTX, which failed with {}. Install the whole driver "
        "and unset CUDA_DISABLE_PTX_JIT, or set BRAZE_NVRTC to a libnvrtc that suits the GPU and the driver",
        gpu_.capability(), driver_.describe(status));
  if (status != Status::success)
    fail("cuModuleLoadDataEx failed: {}{}{}", driver_.describe(status), log[0] ? "\n" : "", log.data());
  return module;
}

void Modules::shut_down() noexcept {
  const std::lock_guard lock(mutex_);
  for (ModuleHandle module : live_) driver_.cuModuleUnload(module);
  for (ModuleHandle module : retired_) driver_.cuModuleUnload(module);
  live_.clear();
  retired_.clear();
}

}  // namespace braze::detail::cuda
