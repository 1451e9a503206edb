#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "ir/base/dtype.h"
#include "ir/base/error.h"
#include "ir/base/limits.h"

namespace braze::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
/// Whether `c` may be part of a value's name, a type's name or a keyword.
constexpr bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.' ||
         (c & 0x80) != 0;
}

/// A cursor in graph text. Whatever looks for a token first skips white space and comments.
class Scanner {
 public:
  Scanner(std::shared_ptr<const Source> source, size_t start);

  /// The offset of the next token.
  size_t mark();
  void rewind(size_t mark) { position_ = mark; }
  std::string_view since(size_t mark) const { return text_.substr(mark, position_ - mark); }
  /// The next token's first character; 0 at the end.
  char peek();
  /// The text from the cursor on, with nothing skipped.
  std::string_view rest() const { return text_.substr(position_); }
  void advance(size_t count) { position_ += count; }

  /// Takes `token` if it is next. A token that ends like a name must not be followed by more of one.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// The next run of name characters and of those in `extra`; may be empty.
  std::string_view word(std::string_view extra = {});
  /// The rest of the current line, trimmed.
  std::string_view line();
  /// Skips to the next comma or closing bracket that is outside every bracket and string.
  void skip_item();

  /// Calls `item` for each of the comma-separated items up to `close`, and takes that.
  template <class Item>
  void items(std::string_view close, Item item, int64_t most = limits::text_items) {
    for (int64_t count = 0; !accept(close); ++count) {
      if (count == most) too_many("items in one list", most);
      item();
      if (accept(close)) return;
      if (!accept(",")) unexpected(fmt::format("',' or '{}'", close));
    }
  }

  /// Takes constant time on average if marks are asked for in order.
  Location locate(size_t mark);
  Location here() { return locate(mark()); }
  /// Throws an Error that says what was `expected`, and what is there instead.
  [[noreturn]] void unexpected(std::string_view expected);
  [[noreturn]] void too_many(std::string_view things, int64_t most);

  /// Whether a type so far had an option that only PyTorch prints, such as `device=cpu`.
  bool is_from_pytorch = false;
  /// The widest floating dtype of the tensor types so far that have dimensions.
  std::optional<DType> widest_float;

  /// Counts one level of nesting while it lives. Throws an Error past limits::text_nesting.
  class Nested {
   public:
    explicit Nested(Scanner& scanner);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

 private:
  struct Position {
    size_t offset = 0;
    int line = 1, column = 1;
  };

  std::shared_ptr<const Source> source_;
  std::string_view text_;
  size_t position_;
  Position last_located_;
  int depth_ = 0;
};

}  // namespace braze::detail
