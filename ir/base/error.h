#pragma once

#include <braze/error.h>
#include <fmt/core.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace braze::detail {

/// A file's name and its text in UTF-8, kept so that errors can quote it.
struct Source {
  std::string name;
  std::string text;
};

/// Where a node was read from. Cheap to copy; empty for a node that came from no text.
struct Location {
  std::shared_ptr<const Source> source;
  int line = 0;    ///< From 1; 0 means the file as a whole.
  int column = 0;  ///< From 1, in characters.
  /// The place in the traced program, as in the comment `# model.py:21:0`. May be null.
  std::shared_ptr<const std::string> origin;
  /// In a lowered graph, which call of a surface op the node is part of, from 1.
  int call = 0;
};

/// The public Error, with the parts of its report: `file:line:column: error: message`, the line, and a caret.
class Error : public braze::Error {
 public:
  explicit Error(std::string message, Location location = {});

  const std::string& message() const { return message_; }
  const Location& location() const { return location_; }
  bool located() const { return location_.source != nullptr; }

 private:
  std::string message_;
  Location location_;
};

using braze::InternalError;

/// A location that names a whole file.
Location in_file(std::string name);

/// Throws an Error without a location; the caller that knows the node adds one.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_at(const Location& location, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), location);
}

template <class... Args>
[[noreturn]] void bug(fmt::format_string<Args...> format, Args&&... args) {
  throw InternalError("internal error: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace braze::detail
