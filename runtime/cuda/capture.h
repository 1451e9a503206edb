#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "ir/base/locks.h"
#include "runtime/cache/caches.h"
#include "runtime/cuda/gpu.h"
#include "runtime/exec/device.h"

namespace braze::detail::cuda {

/// What the CUDA graphs that were captured on one stream need in order to be replayed. Each graph holds a
/// user object, by whose end the driver says that the graph, its copies and their launches are all gone.
class Captures {
 public:
  Captures(Gpu& gpu, Stream stream, Device& device);
  ~Captures();

  /// Device::recording. The context must be current.
  Recording* current();
  /// Where the capture that is under way keeps its workspace for cuBLAS; null if there is none.
  std::unique_ptr<Block>* current_workspace();
  bool is_capturing() const;

  /// The default stream can never be captured, which spares asking.
  bool is_possible() const { return !is_default(stream_); }

 private:
  class Capture;
  struct Info {
    CaptureStatus status = CaptureStatus::none;
    uint64_t id = 0;
    CapturedGraph graph = nullptr;
  };

  Info ask() const;
  Capture& capture_for(const Info& info);
  void drop_finished();

  Gpu& gpu_;
  const Driver& driver_;
  Stream stream_;
  Device& device_;
  std::atomic<bool> any_finished_ = false;
  Mutex mutex_;
  std::list<Capture> captures_;
  Releasable releasable_{[this] { drop_finished(); }};
};

}  // namespace braze::detail::cuda
