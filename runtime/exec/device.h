#pragma once

#include <braze/runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/base/dtype.h"

namespace braze::detail {

struct Convolution;
struct Kernel;
struct Machine;

/// `batch` products C = A B, of m x k by k x n, with strides in elements. C is contiguous and is not read.
/// No size is 0. In A and in B one matrix stride is 1, and the other is at least the size of the
/// dimension that has stride 1, as BLAS wants; a batch stride may be anything, 0 included.
struct Product {
  struct Strides {
    int64_t batch, row, column;
  };
  DType dtype;  ///< Floating. Halves accumulate in float.
  int64_t batch, m, n, k;
  Strides a, b;
  bool allow_tf32 = false;
};

/// A compiled kernel, bound to the sizes and strides that it was scheduled for. Safe to share by threads.
class Launcher {
 public:
  virtual ~Launcher() = default;
  /// `buffers` point at element 0 of each of the kernel's buffers. Each of `scalars` holds an element of
  /// its dtype in its first bytes.
  virtual void launch(std::span<void* const> buffers, std::span<const uint64_t> scalars) = 0;
};

/// Work that a device is recording rather than running, for the caller to replay: a CUDA graph.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Keeps `object` alive for as long as the work can be replayed.
  virtual void keep(std::shared_ptr<const void> object) = 0;
  /// Memory that lasts as long, and that the recording's later calls on this device use again.
  virtual void* scratch(size_t bytes) = 0;
};

/// Somewhere to keep tensors and run kernels: the CPU, or one stream of one GPU. Work runs in the order it
/// is given, perhaps after the call that gave it has returned. Devices live as long as the process, and
/// any thread may use them. Failures throw an Error that says what to do.
class Device {
 public:
  virtual ~Device() = default;

  /// `cpu`, `cuda:0`. Devices of one name share their memory.
  virtual const std::string& name() const = 0;
  virtual bool is_host() const = 0;
  virtual const Machine& machine() const = 0;

  /// Memory aligned to at least 64 bytes, from a cache; `bytes` is not 0.
  virtual void* allocate(size_t bytes) = 0;
  /// Work already given may still use the memory.
  virtual void release(void* memory, size_t bytes) noexcept = 0;

  /// When it returns, `host` may be reused.
  virtual void upload(void* memory, const void* host, size_t bytes) = 0;
  /// Waits for earlier work.
  virtual void download(void* host, const void* memory, size_t bytes) = 0;
  virtual void synchronize() = 0;

  /// The code of a fault that a finished kernel raised since the last call, or 0. Does not wait.
  /// On the host, only faults of kernels that the calling thread launched.
  virtual int32_t take_fault() = 0;

  /// Null unless the device is recording. It stays valid until the caller ends the recording.
  virtual Recording* recording() { return nullptr; }

  /// Prints the kernels, and compiles side by side those whose source is in no cache.
  virtual std::vector<std::shared_ptr<Launcher>> compile_all(std::span<const Kernel* const> kernels) = 0;
  std::shared_ptr<Launcher> compile(const Kernel& kernel) {
    const Kernel* only[] = {&kernel};
    return compile_all(only).front();
  }

  virtual void multiply(const Product& product, const void* a, const void* b, void* c) = 0;
  /// A library's convolution, or null if the device has none for it.
  virtual std::shared_ptr<Launcher> prepare(const Convolution&) { return nullptr; }
};

Device& cpu_device();
/// `stream` is the caller's CUstream; null is the default stream. Throws an Error that says what is
/// missing if there is no such GPU.
Device& cuda_device(int ordinal = 0, void* stream = nullptr);

}  // namespace braze::detail
