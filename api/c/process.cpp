#include <braze/braze.h>

#include "api/c/boundary.h"

using namespace braze;
using namespace braze::c_api;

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
