#pragma once

#include <array>
#include <cstdint>

namespace braze::detail {

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key);

/// Pointwise::philox: words 0 (low) and 1 (high) of philox(), with the key's low and high halves as its key
/// and {position's low half, high half, 0, 0} as its counter.
int64_t philox_bits(int64_t key, int64_t position);

}  // namespace braze::detail
