#include <braze/device.h>

#include <utility>

#include "api/access.h"
#include "runtime/cuda/cuda.h"
#include "runtime/exec/faults.h"

namespace braze {
namespace {

thread_local detail::Device* chosen = nullptr;

}  // namespace

Device::Device() : device_(&detail::cpu_device()) {}

Device Device::cuda(int ordinal, void* stream) { return Device(&detail::cuda_device(ordinal, stream)); }

int Device::cuda_count() { return detail::cuda::device_count(); }

const std::string& Device::name() const { return device_->name(); }

bool Device::is_cpu() const { return device_->is_host(); }

int Device::ordinal() const { return is_cpu() ? -1 : std::stoi(name().substr(name().find(':') + 1)); }

void Device::synchronize() const {
  device_->synchronize();
  detail::throw_pending_fault(*device_);
}

OnDevice::OnDevice(Device device) : previous_(std::exchange(chosen, &detail::api::Access::inner(device))) {}

OnDevice::~OnDevice() { chosen = previous_; }

detail::Device* detail::api::chosen_device() { return chosen; }

}  // namespace braze
