#pragma once

#include <cstddef>
#include <string_view>

namespace braze::detail {

/// The fewest insertions, deletions and changes of a letter that turn `a` into `b`, for "did you mean".
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace braze::detail
