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
  /// Points at a Function, and keeps it loaded.
  using Loaded = std::shared_ptr<const void>;

  explicit Modules(Gpu& gpu);

  /// Each program's entry point. GPUs of one architecture share the compilation.
  std::vector<Loaded> functions(std::span<const Program> programs);
  int64_t compilations() const { return compilations_; }
  /// If at least `count` modules have been dropped, waits for the work that may still run them, and unloads
  /// them.
  void unload_retired(size_t count);
  /// Unloads everything. The context must be current and idle.
  void shut_down() noexcept;

 private:
  struct Binary;

  std::shared_ptr<const Binary> binary_of(const std::string& source);
  Loaded load(const Program& program);
  Module load_image(const Binary& binary);
  int architecture() const;

  Gpu& gpu_;
  const Driver& driver_;
  int capability_;
  Toolkit toolkit_;
  std::atomic<int64_t> compilations_ = 0;
  std::atomic<bool> refuses_cubins_ = false;

  Mutex mutex_;
  std::unordered_set<Module> live_;
  std::vector<Module> retired_;
  KernelCache cache_;
};

}  // namespace braze::detail::cuda
