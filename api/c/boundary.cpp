#include "api/c/boundary.h"

#include <braze/runtime.h>

#include <new>

namespace braze::c_api {
namespace {

thread_local const char* last_message = "";
thread_local bool thread_has_ended = false;

/// A handler given to atexit runs after its thread's destructors.
struct KeptMessage {
  ~KeptMessage() {
    thread_has_ended = true;
    last_message = "error: the call failed, and its thread has ended, so there is no message";
  }

  std::string text;
};

braze_status keep(braze_status status, const char* message) noexcept {
  if (thread_has_ended) return status;
  thread_local KeptMessage kept;
  try {
    last_message = kept.text.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_message = "error: the call failed, and there is no memory for its message";
  }
  return status;
}

}  // namespace

braze_status record_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep(BRAZE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return keep(BRAZE_ERROR_MEMORY, "error: out of memory");
  } catch (const std::length_error&) {
    return keep(BRAZE_ERROR_MEMORY, "error: out of memory");
  } catch (const std::exception& error) {
    return keep(BRAZE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return keep(BRAZE_ERROR_INTERNAL, "internal error: an exception of an unknown type");
  }
}

void refuse_code(const char* name, int32_t code) { detail::fail("{} is not a valid '{}'", code, name); }

const Tensor& tensor_of(const braze_value* handle, const char* name) {
  return required(handle, name)->value.tensor();
}

Device device_of(int32_t device, void* stream) {
  if (device < BRAZE_CPU) refuse_code("device", device);
  if (device == BRAZE_CPU && stream) throw Error("error: the CPU has no streams");
  return device == BRAZE_CPU ? Device::cpu() : Device::cuda(device, stream);
}

}  // namespace braze::c_api

using namespace braze;
using namespace braze::c_api;

const char* braze_last_error(void) { return last_message; }
const char* braze_version(void) { return BRAZE_VERSION; }

braze_status braze_set_seed(uint64_t seed) {
  return guarded([&] { set_seed(seed); });
}

braze_status braze_set_threads(int32_t count) {
  return guarded([&] { set_threads(count); });
}

braze_status braze_synchronize(int32_t device, void* stream) {
  return guarded([&] { device_of(device, stream).synchronize(); });
}

braze_status braze_release_caches(void) {
  return guarded([] { release_caches(); });
}
