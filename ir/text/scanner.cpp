#include "ir/text/scanner.h"

#include <algorithm>

namespace braze::detail {
namespace {

constexpr std::string_view blanks = " \t\n\f\v";

bool among(std::string_view set, char c) { return set.find(c) != std::string_view::npos; }

}  // namespace

Scanner::Scanner(std::shared_ptr<const Source> source, size_t start)
    : source_(std::move(source)), text_(source_->text), position_(start) {}

size_t Scanner::mark() {
  while (true) {
    position_ = std::min(text_.find_first_not_of(blanks, position_), text_.size());
    if (!rest().starts_with('#')) return position_;
    line();
  }
}

char Scanner::peek() { return mark() < text_.size() ? text_[position_] : '\0'; }

bool Scanner::accept(std::string_view token) {
  const size_t end = mark() + token.size();
  if (!rest().starts_with(token)) return false;
  if (is_name_character(token.back()) && end < text_.size() && is_name_character(text_[end])) return false;
  position_ = end;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) unexpected(fmt::format("'{}'", token));
}

std::string_view Scanner::word(std::string_view extra) {
  const size_t start = mark();
  while (position_ < text_.size() && (is_name_character(text_[position_]) || among(extra, text_[position_])))
    ++position_;
  return since(start);
}

std::string_view Scanner::line() {
  const size_t start = position_;
  position_ = std::min(text_.find('\n', start), text_.size());
  std::string_view text = since(start);
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

void Scanner::skip_item() {
  bool quoted = false;
  for (size_t depth = 0; position_ < text_.size(); ++position_) {
    const char c = text_[position_];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\' && position_ + 1 < text_.size()) ++position_;
    } else if (among("([{", c)) {
      ++depth;
    } else if (among(")]},", c)) {
      if (depth == 0) return;
      if (c != ',') --depth;
    }
  }
}

Location Scanner::locate(size_t mark) {
  Position& place = last_located_;
  if (mark < place.offset) place = {};
  for (; place.offset < mark; ++place.offset) {
    if (text_[place.offset] == '\n') {
      ++place.line;
      place.column = 1;
    } else if ((text_[place.offset] & 0xC0) != 0x80) {
      ++place.column;
    }
  }
  return {source_, place.line, place.column};
}

void Scanner::unexpected(std::string_view expected) {
  const size_t start = mark();
  if (start == text_.size())
    fail_at(locate(text_.find_last_not_of(blanks) + 1),
            "expected {}, but the text ends here; is it cut short?", expected);
  if (const auto byte = static_cast<unsigned char>(text_[start]); byte < ' ' || byte == 0x7F)
    fail_at(locate(start), "expected {}, found the control character {:#04x}", expected, byte);
  if (rest().starts_with("\\n"))
    fail_at(locate(start), "expected {}, found '\\n'; save the graph's text, not its repr()", expected);
  if (word("%").empty()) advance(1);
  fail_at(locate(start), "expected {}, found '{:.40}'", expected, since(start));
}

void Scanner::too_many(std::string_view things, int64_t most) {
  fail_at(here(), "the text has more than {} {}, which is the limit", most, things);
}

Scanner::Nested::Nested(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == limits::text_nesting)
    fail_at(scanner.here(), "the text is nested more than {} levels deep", limits::text_nesting);
  ++scanner.depth_;
}

}  // namespace braze::detail
