#include "formats/torch/python_tokens.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace braze::detail::torch {
namespace {

using Lexeme = Token::Form;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

class Lexer {
 public:
  explicit Lexer(const std::shared_ptr<const Source>& source) : source_(source), text_(source->text) {}

  std::vector<Token> run() && {
    for (bool is_line_start = true; next_ < text_.size();) {
      start_ = next_;
      const char c = text_[next_++];
      if (c == '\n') {
        if (brackets_ == 0 && !std::exchange(is_line_start, true)) add(Lexeme::newline);
        ++line_;
        line_start_ = next_;
      } else if (c == '#') {
        next_ = std::min(text_.find('\n', next_), text_.size());
      } else if (c != ' ' && c != '\r' && c != '\t') {
        if (std::exchange(is_line_start, false)) indent_to(start_ - line_start_);
        token(c);
      }
    }
    start_ = next_;
    if (!tokens_.empty() && tokens_.back().form != Lexeme::newline) add(Lexeme::newline);
    indent_to(0);
    add(Lexeme::end);
    return std::move(tokens_);
  }

 private:
  char peek() const { return next_ < text_.size() ? text_[next_] : '\0'; }
  int column() const { return static_cast<int>(start_ - line_start_) + 1; }
  std::string_view lexeme() const { return text_.substr(start_, next_ - start_); }
  void add(Lexeme form, Datum value = {}) { tokens_.push_back({form, lexeme(), line_, column(), value}); }
  [[noreturn]] void refuse(std::string_view why) const { fail_at({source_, line_, column()}, "{}", why); }

  void indent_to(size_t width) {
    if (width > indents_.back()) {
      indents_.push_back(width);
      add(Lexeme::indent);
    }
    for (; width < indents_.back(); indents_.pop_back()) add(Lexeme::dedent);
    if (width != indents_.back()) refuse("this indentation matches no outer block");
  }

  void token(char first) {
    if (first == '"' || first == '\'') return add(Lexeme::literal, string(first));
    if (is_digit(first)) return add(Lexeme::literal, number());
    if (is_letter(first)) {
      while (is_letter(peek()) || is_digit(peek())) ++next_;
      return add(Lexeme::word);
    }
    constexpr std::array<std::string_view, 9> pairs{"->", "<<", ">>", "==", "!=", "<=", ">=", "//", "**"};
    if (std::ranges::count(pairs, text_.substr(start_, 2))) ++next_;
    if (first == '(' || first == '[' || first == '{') ++brackets_;
    if (first == ')' || first == ']' || first == '}') brackets_ = std::max(brackets_ - 1, 0);
    add(Lexeme::symbol);
  }

  template <class T>
  Scalar read_number() const {
    T value{};
    const auto [stop, error] = std::from_chars(text_.data() + start_, text_.data() + next_, value);
    if (error != std::errc() || stop != text_.data() + next_) refuse("cannot read this number");
    return value;
  }

  /// Integers wrap, since the lowest is written as the negative of one that is too large.
  Scalar number() {
    const auto is_exponent_sign = [&] { return (peek() == '-' || peek() == '+') && text_[next_ - 1] == 'e'; };
    while (is_digit(peek()) || peek() == '.' || peek() == 'e' || is_exponent_sign()) ++next_;
    return std::ranges::all_of(lexeme(), is_digit) ? read_number<uint64_t>() : read_number<double>();
  }

  char escape() {
    constexpr std::string_view letters = "abfnrtv", meanings = "\a\b\f\n\r\t\v";
    const bool is_hex = peek() == 'x';
    const std::string_view digits = text_.substr(next_ + is_hex, is_hex ? 2 : 3);
    unsigned code = 0;
    const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), code, is_hex ? 16 : 8);
    if (error == std::errc()) {
      next_ = stop - text_.data();
      return static_cast<char>(code);
    }
    const char c = text_[next_++];
    return letters.find(c) == std::string_view::npos ? c : meanings[letters.find(c)];
  }

  std::string string(char quote) {
    std::string text;
    while (peek() != quote) {
      if (next_ + 1 >= text_.size() || peek() == '\n') refuse("this string does not end");
      const char c = text_[next_++];
      text += c == '\\' ? escape() : c;
    }
    ++next_;
    return text;
  }

  const std::shared_ptr<const Source>& source_;
  std::string_view text_;
  size_t start_ = 0, next_ = 0, line_start_ = 0;
  int line_ = 1, brackets_ = 0;
  std::vector<size_t> indents_{0};
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> python_tokens(const std::shared_ptr<const Source>& source) { return Lexer(source).run(); }

}  // namespace braze::detail::torch
