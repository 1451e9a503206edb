#include "tools/cli/text.h"

#include <braze/value_type.h>

#include <algorithm>
#include <cmath>

namespace braze::cli {

std::string joined(const std::vector<std::string>& words, size_t limit) {
  if (words.empty()) return "none";
  std::string text;
  for (size_t i = 0; i < std::min(words.size(), limit); ++i) text += (i > 0 ? ", " : "") + words[i];
  return words.size() > limit ? fmt::format("{} and {} more", text, words.size() - limit) : text;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string byte_size(int64_t bytes) {
  std::string text = fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"})
    if (std::abs(size /= 1024) >= 1) text = fmt::format("{:.1f} {}", size, unit);
  return text;
}

std::string prefixed(std::string_view prefix, std::string_view text) {
  std::string lines;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    lines += fmt::format("{}{}\n", prefix, text.substr(begin, end - begin));
  }
  return lines;
}

std::string with_key(const std::string& name, const std::string& key) {
  return key.empty() ? name : fmt::format("{} ({})", name, key);
}

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  while (names.size() <= static_cast<size_t>(DType::f64))
    names.emplace_back(dtype_name(static_cast<DType>(names.size())));
  return names;
}

std::optional<DType> dtype_named(const std::string& name) {
  const std::vector<std::string> names = dtype_names();
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<DType>(found - names.begin()));
}

std::string cause_of(const Error& error) {
  constexpr std::string_view mark = "error: ";
  const std::string report = error.what();
  const size_t start = report.find(mark);
  return start == std::string::npos ? report : report.substr(start + mark.size());
}

}  // namespace braze::cli
