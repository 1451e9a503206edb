#pragma once

#include <optional>
#include <span>
#include <utility>

#include "ir/base/datum.h"

namespace braze::detail {

/// Memory that an argument uses. Claims of one owner may overlap each other.
struct Claim {
  ByteRange bytes;
  size_t owner = 0;
  bool exclusive = false;  ///< Whether no other owner may use it. It is equal in all of an owner's claims.
};

/// Two owners in conflict, the lower first. Reorders `claims`, and takes nothing from the heap.
std::optional<std::pair<size_t, size_t>> find_conflict(std::span<Claim> claims);

}  // namespace braze::detail
