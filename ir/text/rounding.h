#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "ir/base/dtype.h"

// PyTorch prints a tensor's elements with four decimals or six significant digits. An element counts as
// rounded if its text fills them all, and the dtype has other values that would print the same.

namespace braze::detail {

struct PrintedElement {
  std::string_view text;
  double scale = 1;  ///< The common factor of its table.
};

/// The position of an element that the text of a tensor shows to be rounded, if there is one. Outside a
/// table, there is a lone element in braces.
std::optional<size_t> find_rounded(std::span<const PrintedElement> elements, DType dtype, bool is_table);

}  // namespace braze::detail
