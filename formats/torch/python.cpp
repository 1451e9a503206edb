#include "formats/torch/python.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "ir/base/limits.h"

namespace braze::detail::torch {
namespace {

using Syntax = Expression::Form;

struct Token {
  enum class Form : uint8_t { word, symbol, literal, newline, indent, dedent, end };

  Form form;
  std::string_view text;  ///< In the source.
  int line, column;
  Datum value;  ///< Of a number or a string.
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

class Lexer {
 public:
  explicit Lexer(const std::shared_ptr<const Source>& source) : source_(source), text_(source->text) {}

  /// The last token is the end.
  std::vector<Token> run() && {
    for (bool is_line_start = true; next_ < text_.size();) {
      start_ = next_;
      const char c = text_[next_++];
      if (c == '\n') {
        if (brackets_ == 0 && !std::exchange(is_line_start, true)) add(Token::Form::newline);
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
    if (!tokens_.empty() && tokens_.back().form != Token::Form::newline) add(Token::Form::newline);
    indent_to(0);
    add(Token::Form::end);
    return std::move(tokens_);
  }

 private:
  char peek() const { return next_ < text_.size() ? text_[next_] : '\0'; }
  int column() const { return static_cast<int>(start_ - line_start_) + 1; }
  std::string_view lexeme() const { return text_.substr(start_, next_ - start_); }
  void add(Token::Form form, Datum value = {}) {
    tokens_.push_back({form, lexeme(), line_, column(), value});
  }
  [[noreturn]] void refuse(std::string_view why) const { fail_at({source_, line_, column()}, "{}", why); }

  void indent_to(size_t width) {
    if (width > indents_.back()) {
      indents_.push_back(width);
      add(Token::Form::indent);
    }
    for (; width < indents_.back(); indents_.pop_back()) add(Token::Form::dedent);
    if (width != indents_.back()) refuse("this indentation matches no outer block");
  }

  void token(char first) {
    if (first == '"' || first == '\'') return add(Token::Form::literal, string(first));
    if (is_digit(first)) return add(Token::Form::literal, number());
    if (is_letter(first)) {
      while (is_letter(peek()) || is_digit(peek())) ++next_;
      return add(Token::Form::word);
    }
    constexpr std::array<std::string_view, 9> pairs{"->", "<<", ">>", "==", "!=", "<=", ">=", "//", "**"};
    if (std::ranges::count(pairs, text_.substr(start_, 2))) ++next_;
    if (first == '(' || first == '[' || first == '{') ++brackets_;
    if (first == ')' || first == ']' || first == '}') brackets_ = std::max(brackets_ - 1, 0);
    add(Token::Form::symbol);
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

constexpr int not_precedence = 3, sign_precedence = 11;

/// Of a binary operator; 0 for any other token.
int precedence(const Token& token) {
  constexpr std::array<std::pair<std::string_view, int>, 20> operators{
      {{"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4},  {"<", 4},  {"<=", 4}, {">", 4},
       {">=", 4}, {"|", 5},   {"^", 6},  {"&", 7},   {"<<", 8}, {">>", 8}, {"+", 9},
       {"-", 9},  {"*", 10},  {"/", 10}, {"//", 10}, {"%", 10}, {"**", 12}}};
  if (token.form != Token::Form::symbol && token.form != Token::Form::word) return 0;
  for (const auto& [text, level] : operators)
    if (token.text == text) return level;
  return 0;
}

class Parser {
 public:
  explicit Parser(const std::shared_ptr<const Source>& source)
      : source_(source), tokens_(Lexer(source).run()) {}

  std::vector<Statement> statements_until(Token::Form end) {
    std::vector<Statement> statements;
    while (!accept(end)) {
      if (accept("pass"))
        end_line();
      else
        statements.push_back(statement());
    }
    return statements;
  }

  Expression line() {
    Expression result = expression();
    end_line();
    return result;
  }

 private:
  /// Counts the depth of the tree, which everything that walks or frees it recurses to.
  class Deeper {
   public:
    explicit Deeper(Parser& parser) : parser_(parser), before_(parser.depth_) { again(); }
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { parser_.depth_ = before_; }

    void again() {
      if (++parser_.depth_ > 3 * limits::archive_nesting)
        fail_at(parser_.here(), "the code is nested too deeply");
    }

   private:
    Parser& parser_;
    int before_;
  };

  const Token& peek() const { return tokens_[next_]; }
  Location here() const { return {source_, peek().line, peek().column}; }
  Expression begin(Syntax form) const { return {form, peek().line, peek().column}; }

  bool at(std::string_view text) const {
    return peek().text == text && (peek().form == Token::Form::word || peek().form == Token::Form::symbol);
  }

  bool accept(std::string_view text) { return at(text) && ++next_; }
  bool accept(Token::Form form) { return peek().form == form && (form == Token::Form::end || ++next_); }

  [[noreturn]] void unexpected(std::string_view wanted) const { fail_at(here(), "expected {}", wanted); }

  void expect(std::string_view text) {
    if (!accept(text)) unexpected(fmt::format("'{}'", text));
  }

  void end_line() {
    if (!accept(Token::Form::newline)) unexpected("the end of the line");
  }

  std::string word() {
    if (peek().form != Token::Form::word) unexpected("a name");
    return std::string(tokens_[next_++].text);
  }

  /// Reads items up to `close`, and says whether a comma followed the last.
  template <class Item>
  bool items(std::string_view close, Item item) {
    bool comma = true;
    while (!accept(close)) {
      if (!comma) unexpected(fmt::format("',' or '{}'", close));
      item();
      comma = accept(",");
    }
    return comma;
  }

  Expression word_or_literal() {
    Expression result = begin(Syntax::literal);
    if (peek().form == Token::Form::literal) {
      result.value = tokens_[next_++].value;
    } else if (at("True") || at("False")) {
      result.value = Scalar(word() == "True");
    } else if (accept("inf")) {
      result.value = Scalar(std::numeric_limits<double>::infinity());
    } else if (accept("nan")) {
      result.value = Scalar(std::numeric_limits<double>::quiet_NaN());
    } else if (!accept("None")) {
      if (peek().form != Token::Form::word) unexpected("an expression");
      result.form = Syntax::name;
      result.text = word();
    }
    return result;
  }

  Expression atom() {
    Expression result = begin(Syntax::tuple);
    const auto element = [&] { result.parts.push_back(expression()); };
    if (accept("(")) {
      if (!items(")", element)) return result.parts.size() == 1 ? std::move(result.parts[0]) : result;
    } else if (accept("[")) {
      result.form = Syntax::list;
      items("]", element);
    } else if (accept("{")) {
      result.form = Syntax::dict;
      items("}", [&] {
        element();
        expect(":");
        element();
      });
    } else {
      return word_or_literal();
    }
    return result;
  }

  Expression argument() {
    if (peek().form != Token::Form::word || tokens_[next_ + 1].text != "=") return expression();
    Expression keyword = begin(Syntax::keyword);
    keyword.text = word();
    expect("=");
    keyword.parts.push_back(expression());
    return keyword;
  }

  Expression index() {
    Expression slice = begin(Syntax::slice);
    slice.parts.push_back(at(":") ? Expression() : expressions());
    if (!accept(":")) return std::move(slice.parts[0]);
    slice.parts.push_back(at("]") ? Expression() : expression());
    return slice;
  }

  Expression postfix() {
    Deeper deeper(*this);
    Expression result = atom();
    while (at(".") || at("(") || at("[")) {
      deeper.again();
      Expression outer{Syntax::attribute, result.line, result.column};
      outer.parts.push_back(std::move(result));
      if (accept(".")) {
        outer.text = word();
      } else if (accept("(")) {
        outer.form = Syntax::call;
        items(")", [&] { outer.parts.push_back(argument()); });
      } else {
        expect("[");
        outer.form = Syntax::subscript;
        outer.parts.push_back(index());
        expect("]");
      }
      result = std::move(outer);
    }
    return result;
  }

  Expression prefix() {
    if (!at("-") && !at("not")) return postfix();
    Expression result = begin(Syntax::operation);
    result.text = tokens_[next_++].text;
    Expression operand = expression(result.text == "-" ? sign_precedence : not_precedence);
    if (result.text == "-" && operand.value.is_number()) {
      const Scalar x = operand.value.number();
      operand.value = x.is_floating() ? Scalar(-x.to_double()) : Scalar(-static_cast<uint64_t>(x.to_int()));
      return operand;
    }
    result.parts.push_back(std::move(operand));
    return result;
  }

  /// Takes the operators that bind more tightly than `above`.
  Expression expression(int above = 0) {
    Deeper deeper(*this);
    Expression result = prefix();
    for (int level = precedence(peek()); level > above; level = precedence(peek())) {
      deeper.again();
      Expression outer = begin(Syntax::operation);
      outer.text = tokens_[next_++].text;
      outer.parts.push_back(std::move(result));
      outer.parts.push_back(expression(outer.text == "**" ? sign_precedence : level));
      result = std::move(outer);
    }
    if (above > 0 || !at("if")) return result;
    Expression choice = begin(Syntax::operation);
    choice.text = word();
    choice.parts.push_back(std::move(result));
    choice.parts.push_back(expression());
    expect("else");
    choice.parts.push_back(expression());
    return choice;
  }

  /// One expression, or a tuple without brackets.
  Expression expressions() {
    Expression tuple = begin(Syntax::tuple);
    tuple.parts.push_back(expression());
    if (!at(",")) return std::move(tuple.parts[0]);
    while (!tuple.trailing_comma && accept(",")) {
      tuple.trailing_comma = at("=") || at("]") || peek().form == Token::Form::newline;
      if (!tuple.trailing_comma) tuple.parts.push_back(expression());
    }
    return tuple;
  }

  std::vector<Statement> block() {
    const Deeper deeper(*this);
    expect(":");
    end_line();
    if (!accept(Token::Form::indent)) return {};  // A class with nothing in it.
    return statements_until(Token::Form::dedent);
  }

  void function(Statement& result) {
    result.name = word();
    expect("(");
    items(")", [&] {
      if (accept("*")) return;
      Statement& parameter =
          result.parameters.emplace_back(Statement{Statement::Form::assign, peek().line, peek().column});
      parameter.name = word();
      if (accept(":")) parameter.annotation = expression();
      if (accept("=")) parameter.value = expression();
    });
    if (accept("->")) result.annotation = expression();
  }

  /// Reads what comes before the colon of a statement that has a block, if this is one.
  bool header(Statement& result) {
    if (accept("if")) {
      result.form = Statement::Form::branch;
      result.value = expression();
    } else if (accept("while")) {
      result.form = Statement::Form::while_loop;
      result.value = expression();
    } else if (accept("for")) {
      result.form = Statement::Form::for_loop;
      result.target = expressions();
      expect("in");
      result.value = expression();
    } else if (accept("with")) {
      result.form = Statement::Form::with;
      result.value = expression();
      if (accept("as")) result.target = expression();
    } else if (accept("def")) {
      result.form = Statement::Form::function;
      function(result);
    } else if (accept("class")) {
      result.form = Statement::Form::type;
      result.name = word();
      if (at("(")) result.value = atom();
    }
    return result.form != Statement::Form::evaluate;
  }

  Statement statement() {
    Statement result{Statement::Form::evaluate, peek().line, peek().column};
    if (header(result)) {
      result.body = block();
      if (result.form == Statement::Form::branch && accept("else")) result.otherwise = block();
      return result;
    }
    if (accept("del")) {
      result.form = Statement::Form::remove;
      result.target = expression();
    } else {
      if (accept("return")) result.form = Statement::Form::give;
      result.value = expressions();
    }
    if (result.form == Statement::Form::evaluate && (at(":") || at("="))) {
      result.form = Statement::Form::assign;
      std::swap(result.target, result.value);
      if (accept(":")) result.annotation = expression();
      if (accept("=")) result.value = expressions();
    }
    end_line();
    return result;
  }

  const std::shared_ptr<const Source>& source_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string Expression::dotted() const {
  if (form == Syntax::name) return text;
  const std::string owner = form == Syntax::attribute ? parts[0].dotted() : "";
  return owner.empty() ? owner : owner + "." + text;
}

std::vector<Statement> parse_python(const std::shared_ptr<const Source>& source) {
  return Parser(source).statements_until(Token::Form::end);
}

Expression parse_python_expression(const std::shared_ptr<const Source>& source) {
  return Parser(source).line();
}

}  // namespace braze::detail::torch
