#include "ir/base/error.h"

#include <algorithm>
#include <string_view>

namespace braze::detail {
namespace {

std::string_view line_of(std::string_view text, int line) {
  size_t start = 0;
  for (int i = 1; i < line; ++i) {
    start = text.find('\n', start);
    if (start == std::string_view::npos) return {};
    ++start;
  }
  return text.substr(start, text.find('\n', start) - start);
}

/// Where the character starts that is `count` characters on from `start`, or the end of the line.
size_t skip_characters(std::string_view line, size_t start, int count) {
  for (; count > 0 && start < line.size(); --count)
    while (++start < line.size() && (line[start] & 0xC0) == 0x80) {
    }
  return start;
}

/// The line, cut to a window around the column, and a caret under it.
std::string excerpt(std::string_view line, int column) {
  constexpr int before = 100, after = 60;
  const int hidden = std::max(0, column - 1 - before), lead = std::max(0, column - 1 - hidden);
  const size_t first = skip_characters(line, 0, hidden), last = skip_characters(line, first, lead + after);
  std::string shown = first > 0 ? "..." : "";
  const size_t indent = shown.size() + lead;
  for (const char byte : line.substr(first, last - first))
    shown += static_cast<unsigned char>(byte) < ' ' || byte == 0x7F ? ' ' : byte;
  if (last < line.size()) shown += "...";
  return fmt::format("\n{}\n{}^", shown, std::string(indent, ' '));
}

std::string report(const std::string& message, const Location& at) {
  std::string text;
  if (at.source && at.line > 0 && at.column == 0)
    return fmt::format("{}:{}: error: {}", at.source->name, at.line, message);  // In C++ that was traced.
  if (at.source && at.line > 0) {
    text = fmt::format("{}:{}:{}: error: {}", at.source->name, at.line, at.column, message);
    if (const auto line = line_of(at.source->text, at.line); !line.empty()) text += excerpt(line, at.column);
  } else {
    text = fmt::format("{}error: {}", at.source ? at.source->name + ": " : "", message);
  }
  if (at.origin) text += fmt::format("\nnote: traced from {}", *at.origin);
  return text;
}

}  // namespace

Error::Error(std::string message, Location location)
    : braze::Error(report(message, location)), message_(std::move(message)), location_(std::move(location)) {}

Location in_file(std::string name) { return {std::make_shared<Source>(Source{std::move(name), {}})}; }

}  // namespace braze::detail
