#include "ir/base/overlap.h"

#include <algorithm>

namespace braze::detail {

std::optional<std::pair<size_t, size_t>> find_conflict(std::span<Claim> claims) {
  std::ranges::sort(claims, {}, [](const Claim& claim) { return claim.bytes.begin; });
  Claim any, exclusive;  // Of the claims so far, those that end last.
  for (const Claim& claim : claims) {
    if (claim.bytes.begin == claim.bytes.end) continue;
    const Claim& earlier = claim.exclusive ? any : exclusive;
    if (claim.bytes.begin < earlier.bytes.end && claim.owner != earlier.owner)
      return std::minmax(claim.owner, earlier.owner);
    if (claim.bytes.end > any.bytes.end) any = claim;
    if (claim.bytes.end > exclusive.bytes.end && claim.exclusive) exclusive = claim;
  }
  return std::nullopt;
}

}  // namespace braze::detail
