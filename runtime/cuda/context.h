#pragma once

#include <atomic>
#include <string>

#include "runtime/cuda/driver.h"

namespace braze::detail::cuda {

/// One life of a GPU's primary context, which braze shares with the rest of the process. cudaDeviceReset()
/// ends it without notice, and with it all memory, modules, streams and events. The context that follows has
/// the same handle but another id, so every use begins by comparing ids.
class PrimaryContext {
 public:
  PrimaryContext(const Driver& driver, int ordinal);
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;

  Context handle() const { return handle_; }
  /// `cuda:0`. Once a reset is known it is another, since devices of one name share their memory.
  const std::string& name() const { return was_reset_ ? former_name_ : name_; }

  bool was_reset() const { return probe() == Status::context_is_destroyed; }
  /// False after a reset or close(), in the child of a fork, and once the driver has shut down.
  bool is_usable() const { return probe() == Status::success; }
  bool is_closed() const { return is_closed_; }
  /// Throws an Error that says why, unless the context is usable.
  void require() const;

  /// Refuses all later use, for the process's exit. Returns whether it was usable.
  bool close() noexcept;
  /// Gives up braze's reference, which outlasts a reset.
  void release() const noexcept { driver_.cuDevicePrimaryCtxRelease(device_); }

 private:
  Status probe() const;

  const Driver& driver_;
  int device_;
  std::string name_, former_name_;
  Context handle_ = nullptr;
  unsigned long long id_ = 0;
  mutable std::atomic<bool> was_reset_ = false;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace braze::detail::cuda
