#pragma once

#include <functional>
#include <string>
#include <string_view>

// Compiled kernels in files, shared by all of a user's processes. The environment variable BRAZE_CACHE names
// the folder, or is `off`. Whatever goes wrong with it only costs a compilation.

namespace braze::detail::disk_cache {

/// 32 hexadecimal digits that stand for `text`.
std::string digest(std::string_view text);

/// The bytes that are stored for `key`, or else those that `make` gives, which are then stored. The key must
/// spell out everything that they depend on.
std::string fetch(std::string_view key, const std::function<std::string()>& make);

}  // namespace braze::detail::disk_cache
