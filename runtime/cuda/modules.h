#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "codegen/cuda/printer.h"
#include "ir/base/locks.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/toolkit.h"

namespace braze::detail::cuda {

class Gpu;

/// The kernels loaded into one GPU's context.
class Modules {
 public:
  struct Loaded {
    Source source;                             ///< Without its text.
    std::shared_ptr<OpaqueFunction> function;  ///< Keeps its module loaded.
  };

  explicit Modules(Gpu& gpu);

  /// Each kernel's entry point. GPUs of one architecture share the compilation.
  std::vector<std::shared_ptr<const Loaded>> functions(std::span<const Kernel* const> kernels);
  /// If at least `count` modules have been dropped, waits for the work that may still run them, and unloads
  /// them.
  void unload_retired(size_t count);
  /// Unloads everything. The context must be current and idle.
  void shut_down() noexcept;

 private:
  /// What NVRTC makes of a source, as the disk cache holds it: the PTX, a zero byte, and any cubin.
  std::shared_ptr<const std::string> binary_of(const std::string& source);
  Loaded load(const Key& key);
  ModuleHandle load_image(const std::string& binary);
  int architecture() const;

  Gpu& gpu_;
  const Driver& driver_;
  Toolkit toolkit_;
  std::atomic<bool> refuses_cubins_ = false;

  Mutex mutex_;
  std::unordered_set<ModuleHandle> live_;
  std::vector<ModuleHandle> retired_;
  KernelCache<Key, Loaded> cache_;
};

}  // namespace braze::detail::cuda
