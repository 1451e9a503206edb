#pragma once

#include <braze/export.h>

#include <cstdint>
#include <string>

namespace braze {

namespace detail {
class Device;
namespace api {
struct Access;
}
}  // namespace detail

enum class DeviceKind : uint8_t { cpu, cuda };

/// Where tensors live and kernels run: the CPU, or one stream of one GPU.
class BRAZE_API Device {
 public:
  /// The CPU.
  Device();
  static Device cpu() { return {}; }
  /// `stream` is a cudaStream_t or CUstream of the GPU's primary context; null is the default stream.
  /// Throws an Error that says what is missing if there is no such GPU.
  static Device cuda(int ordinal = 0, void* stream = nullptr);
  /// How many GPUs the driver offers; 0 without a driver.
  static int cuda_count();

  /// `cpu`, `cuda:0`. Devices of one name share their memory.
  const std::string& name() const;
  bool is_cpu() const;
  /// The number of a GPU; -1 for the CPU.
  int ordinal() const;
  /// Waits for all work on the stream, and throws an Error for a fault in it, such as an index out of range.
  void synchronize() const;

  bool operator==(const Device&) const = default;

 private:
  friend struct detail::api::Access;
  explicit Device(detail::Device* device) : device_(device) {}

  detail::Device* device_;
};

/// While it lives, this thread's calls run on `device` rather than on that of their first tensor. It picks
/// the stream, and the device of a function that takes no tensor.
class BRAZE_API OnDevice {
 public:
  explicit OnDevice(Device device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  detail::Device* previous_;
};

}  // namespace braze
