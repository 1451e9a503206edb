#include "runtime/cuda/context.h"

#include "ir/base/error.h"

namespace braze::detail::cuda {

PrimaryContext::PrimaryContext(const Driver& driver, int ordinal)
    : driver_(driver),
      device_(driver.device(ordinal)),
      name_(fmt::format("cuda:{}", ordinal)),
      former_name_(name_ + " as it was before cudaDeviceReset()") {
  driver.check(driver.cuDevicePrimaryCtxRetain(&handle_, device_), "cuDevicePrimaryCtxRetain");
  const Status status = driver.cuCtxGetId(handle_, &id_);
  if (status != Status::success) release();
  driver.check(status, "cuCtxGetId");
}

Status PrimaryContext::probe() const {
  if (was_reset_) return Status::context_is_destroyed;
  if (is_closed_) return Status::deinitialized;
  unsigned long long id = 0;
  const Status status = driver_.cuCtxGetId(handle_, &id);
  const bool is_gone = status == Status::context_is_destroyed || status == Status::invalid_context;
  if (status == Status::success ? id == id_ : !is_gone) return status;
  was_reset_ = true;
  return Status::context_is_destroyed;
}

void PrimaryContext::require() const {
  if (is_closed_) fail("the GPU cannot be used while the process exits");
  const Status status = probe();
  if (status == Status::context_is_destroyed)
    fail(
        "{} has been reset, as by cudaDeviceReset(), which destroyed its tensors and streams. Get the device "
        "again with Device::cuda, and make or load them anew",
        name_);
  driver_.check(status, "cuCtxGetId");
}

bool PrimaryContext::close() noexcept {
  const bool was_usable = is_usable();
  is_closed_ = true;
  return was_usable;
}

}  // namespace braze::detail::cuda
