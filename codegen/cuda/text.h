#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace braze::detail::cuda {

/// The indented body of a C function.
class Text {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    code_.append(size_t{2} * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)) += '\n';
  }
  /// `statement`, under `condition` unless that is empty.
  void guarded(std::string_view condition, std::string_view statement);

  /// `head {`
  void open(std::string_view head);
  /// An unrolled loop of `variable` from 0 to `count`.
  void open_unrolled(std::string_view variable, int64_t count);
  /// `} else ... {`, with a condition unless it is empty.
  void otherwise(std::string_view condition);
  void close();

  const std::string& code() const { return code_; }

 private:
  std::string code_;
  int depth_ = 1;
};

constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_word_part(char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; }

/// The conjunction of two conditions, either of which may be empty.
std::string both(std::string_view a, std::string_view b);

/// `prefix`, then the letters and digits of a name from the graph. Whatever the name, the result is an
/// identifier, and differs from those made with other prefixes.
std::string identifier(std::string prefix, std::string_view name);

}  // namespace braze::detail::cuda
