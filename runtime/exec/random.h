#pragma once

#include <cstdint>

namespace braze::detail {

/// Restarts the process's sequence of keys. Until it is called, the seed is 0.
void set_seed(uint64_t seed);
/// The key for the next random op to run. Thread-safe.
int64_t next_random_key();

}  // namespace braze::detail
