#include "ir/text/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ir/base/error.h"
#include "ir/base/locks.h"

namespace braze::detail {
namespace {

/// Converts `bytes` to UTF-8 as far as they are valid in `encoding`, and leaves the rest in them.
std::string take_valid(std::string_view& bytes, const char* encoding) {
  const ForkDelay delay;
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (std::bit_cast<intptr_t>(converter) == -1) fail("this system's iconv cannot read {}", encoding);
  char *from = const_cast<char*>(bytes.data()), *to = text.data();
  size_t unread = bytes.size(), room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  bytes = {from, unread};
  text.resize(text.size() - room);
  return text;
}

/// Characters that editors and web pages put in, and what each group of them stands for.
constexpr std::pair<std::string_view, std::string_view> typography[] = {
    {"\u00A0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u202F\u205F\u3000", " "},
    {"\uFEFF\u2060\u200B\u200C\u200D\u200E\u200F", ""},
    {"\r\n\u2028\u2029", "\n"},
    {"\u201C\u201D", "\""},
    {"\u2212", "-"}};

std::string without_typography(std::string_view text) {
  std::string plain;
  for (size_t at = 0, end = 1; at < text.size(); at = end++) {
    while (end < text.size() && ((text[end] & 0xC0) == 0x80 || text.substr(end - 1, 2) == "\r\n")) ++end;
    const std::string_view character = text.substr(at, end - at);
    std::string_view written = character;
    if (character.size() > 1 || character == "\r")
      for (const auto& [group, meaning] : typography)
        if (group.find(character) != std::string_view::npos) written = meaning;
    plain += written;
  }
  return plain;
}

/// A comment may hold the path of a traced program in any encoding. A `#` in a string starts none.
std::string with_valid_comments(std::string_view bytes) {
  std::string text;
  char quote = 0;
  for (size_t at = 0, end = 1; at < bytes.size(); at = end++) {
    const char c = bytes[at];
    if (!quote && c == '#') {
      end = std::min(bytes.find_first_of("\r\n", at), bytes.size());
      text += as_utf8(std::string(bytes.substr(at, end - at)), '?');
      continue;
    }
    if (quote && c == '\\')
      ++end;
    else if (c == quote || c == '\r' || c == '\n')
      quote = 0;
    else if (!quote && (c == '"' || c == '\''))
      quote = c;
    text += bytes.substr(at, end - at);
  }
  return text;
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& name) {
  using namespace std::string_view_literals;
  const char* encoding = bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv) ? "UTF-32"
                         : bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")           ? "UTF-16"
                                                                                                    : "UTF-8";
  std::string_view rest = bytes;
  std::string valid = take_valid(rest, encoding), repaired;
  if (!rest.empty() && encoding == "UTF-8"sv) {
    rest = repaired = with_valid_comments(bytes);
    valid = take_valid(rest, encoding);
  }
  std::string text = without_typography(valid);
  const size_t zero = text.find('\0');
  if (rest.empty() && zero == std::string::npos) return text;
  Location place = in_file(name);
  place.line = 1 + static_cast<int>(std::ranges::count(std::string_view(text).substr(0, zero), '\n'));
  if (zero != std::string::npos)
    fail_at(place,
            "found a zero byte, so this is not graph text, or it is UTF-16 or UTF-32 without a byte-order "
            "mark; save it as UTF-8");
  fail_at(place, "the text is not valid {} at the byte {:#04x}; save it as UTF-8", encoding,
          static_cast<uint8_t>(rest[0]));
}

std::string as_utf8(std::string text, char stand_in) {
  const auto is_beyond_ascii = [](char c) { return (c & 0x80) != 0; };
  std::string_view invalid = text;
  if (std::ranges::any_of(text, is_beyond_ascii)) take_valid(invalid, "UTF-8");
  if (!invalid.empty()) std::ranges::replace_if(text, is_beyond_ascii, stand_in);
  return text;
}

}  // namespace braze::detail
