#pragma once

#include <braze/dtype.h>
#include <braze/error.h>
#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace braze::cli {

/// `a, b, c`; past `limit` words, how many more there are.
std::string joined(const std::vector<std::string>& words, size_t limit = SIZE_MAX);
/// `1 kernel`, `2 kernels`.
std::string counted(int64_t count, std::string_view noun);
/// `512 B`, `1.5 MiB`.
std::string byte_size(int64_t bytes);
/// Each line of `text` behind `prefix`, and ended by a newline.
std::string prefixed(std::string_view prefix, std::string_view text);
/// `out0`, or `out0 (energy)` if there is a key.
std::string with_key(const std::string& name, const std::string& key);

/// `bool`, `u8`, ..., in the order of DType.
std::vector<std::string> dtype_names();
std::optional<DType> dtype_named(const std::string& name);

/// The name under which messages mention `path`.
inline std::string display_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }
/// An Error about the file `path`, or about none if that is empty, in the form that the library's have.
template <class... Args>
Error error_in(const std::string& path, fmt::format_string<Args...> format, Args&&... args) {
  return Error(fmt::format("{}error: {}", path.empty() ? "" : display_name(path) + ": ",
                           fmt::format(format, std::forward<Args>(args)...)));
}
/// An Error's report, less the place that it starts with.
std::string cause_of(const Error& error);

}  // namespace braze::cli
