#include "ir/base/philox.h"

namespace braze::detail {
namespace {

std::array<uint32_t, 2> halves(uint64_t value) {
  return {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)};
}

}  // namespace

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const auto [low0, high0] = halves(uint64_t{0xD2511F53} * counter[0]);
    const auto [low1, high1] = halves(uint64_t{0xCD9E8D57} * counter[2]);
    counter = {high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

int64_t philox_bits(int64_t key, int64_t position) {
  const auto [low, high] = halves(position);
  const auto words = philox({low, high, 0, 0}, halves(key));
  return static_cast<int64_t>(uint64_t{words[1]} << 32 | words[0]);
}

}  // namespace braze::detail
