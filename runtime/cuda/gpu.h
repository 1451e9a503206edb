#pragma once

#include <string>

#include "runtime/cache/caches.h"
#include "runtime/cuda/allocator.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/modules.h"
#include "runtime/cuda/streams.h"

namespace braze::detail::cuda {

/// What the streams of one GPU share: its primary context, its memory and its kernels. All of it is given
/// back to the driver at exit, or is lost in a reset; the object itself stays, for tensors that are destroyed
/// later.
class Gpu {
 public:
  /// After a reset it is a new object. Throws an Error if there is no such GPU.
  static Gpu& get(int ordinal);
  /// `NVIDIA H100, sm_90, 80 GiB`. Makes no context.
  static std::string describe(int ordinal);

  const Driver& driver() const { return driver_; }
  /// 90 for compute capability 9.0.
  int capability() const { return capability_; }
  const PrimaryContext& context() const { return context_; }
  /// Requires the context, and makes it current until the result is destroyed.
  [[nodiscard]] ContextScope enter() const {
    context_.require();
    return {driver_, context_.handle()};
  }

  Allocator& allocator() { return allocator_; }
  Modules& modules() { return modules_; }
  Streams& streams() { return streams_; }

  /// Gives the driver all that nothing uses. It waits for braze's work, but disturbs no capture.
  void free_idle();
  /// The status of a call of the driver, which is made again after free_idle() if it ran out of memory.
  template <class Call>
  Status with_room(const Call& call) {
    const Status status = call();
    if (status != Status::out_of_memory) return status;
    free_idle();
    return call();
  }

 private:
  Gpu(const Driver& driver, int ordinal);
  void release_caches();
  void shut_down() noexcept;

  const Driver& driver_;
  int ordinal_;
  int capability_;
  PrimaryContext context_;
  Allocator allocator_{*this};
  Modules modules_{*this};
  Streams streams_{*this};
  Releasable releasable_{[this] { release_caches(); }, Releasable::Tier::memory};
};

}  // namespace braze::detail::cuda
