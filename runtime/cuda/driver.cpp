#include "runtime/cuda/driver.h"

#include "ir/base/error.h"

namespace braze::detail::cuda {

const Driver& Driver::probe() {
  // Never destroyed, since tensors in static storage may outlive any exit handler.
  static const Driver& driver = *new Driver;
  return driver;
}

const Driver& Driver::get() {
  const Driver& driver = probe();
  if (!driver.problem_.empty()) throw Error(driver.problem_);
  return driver;
}

// Only the versioned name is tried: a toolkit's libcuda.so is a stub for linking.
Driver::Driver() : library_("BRAZE_CUDA_DRIVER", {"libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"}) {
  try {
    if (!library_.found())
      fail("no NVIDIA driver was found ({}). Install one on a machine with an NVIDIA GPU, or use the CPU",
           library_.failure());
    BRAZE_DRIVER_FUNCTIONS(BRAZE_BIND_FUNCTION)
    BRAZE_OLDER_DRIVER_FUNCTIONS(BRAZE_BIND_FUNCTION)
    initialise();
  } catch (const Error& error) {
    problem_ = error.message();
  }
}

void Driver::initialise() {
  const Status status = cuInit(0);
  if (status == Status::stub_library)
    fail("{} is the CUDA toolkit's stub, not a driver. Take its folder off the library path", path());
  if (status == Status::system_driver_mismatch)
    fail("{} does not match the NVIDIA kernel module. After a driver update, restart the machine", path());
  check(cuDriverGetVersion(&version_), "cuDriverGetVersion");
  if (status != Status::no_device) {
    check(status, "cuInit");
    check(cuDeviceGetCount(&device_count_), "cuDeviceGetCount");
  }
  if (device_count_ == 0)
    fail("the NVIDIA driver found no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the CPU");
}

std::string Driver::version() const { return fmt::format("{}.{}", version_ / 1000, version_ % 1000 / 10); }

int Driver::device(int ordinal) const {
  if (ordinal < 0 || ordinal >= device_count_)
    fail("there is no cuda:{}; the driver offers {} GPU{}", ordinal, device_count_,
         device_count_ == 1 ? "" : "s");
  int handle = 0;
  check(cuDeviceGet(&handle, ordinal), "cuDeviceGet");
  return handle;
}

int Driver::capability(int ordinal) const {
  const int handle = device(ordinal);
  int major = 0, minor = 0;
  check(cuDeviceGetAttribute(&major, DeviceAttribute::capability_major, handle), "cuDeviceGetAttribute");
  check(cuDeviceGetAttribute(&minor, DeviceAttribute::capability_minor, handle), "cuDeviceGetAttribute");
  return major * 10 + minor;
}

std::string Driver::describe(Status status) const {
  const char *name = nullptr, *text = nullptr;
  if (cuGetErrorName(status, &name) != Status::success || cuGetErrorString(status, &text) != Status::success)
    return fmt::format("CUDA error {}", static_cast<int>(status));
  return fmt::format("{} ({})", name, text);
}

void Driver::check(Status status, const char* call) const {
  if (status != Status::success) fail("{} failed: {}", call, describe(status));
}

ContextScope::ContextScope(const Driver& driver, Context context) : driver_(driver) {
  Context current = nullptr;
  driver.check(driver.cuCtxGetCurrent(&current), "cuCtxGetCurrent");
  if (current == context) return;
  driver.check(driver.cuCtxPushCurrent(context), "cuCtxPushCurrent");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  // This can only fail with an error that the next call reports too.
  Context popped = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent(&popped);
}

}  // namespace braze::detail::cuda
