#include "runtime/exec/random.h"

#include <atomic>

#include "ir/base/philox.h"

namespace braze::detail {
namespace {

std::atomic<uint64_t> process_seed{0};
std::atomic<uint64_t> keys_drawn{0};

}  // namespace

void set_seed(uint64_t seed) {
  process_seed = seed;
  keys_drawn = 0;
}

int64_t next_random_key() {
  return philox_bits(static_cast<int64_t>(process_seed.load()), static_cast<int64_t>(keys_drawn++));
}

}  // namespace braze::detail
