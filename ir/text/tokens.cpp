#include "ir/text/tokens.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

namespace braze::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "an element's bits are read as a prefix of 64");

using Element = std::array<std::byte, 8>;

constexpr std::string_view nan_with_bits = "nan(0x";
constexpr std::string_view escaped = "\a\b\f\n\r\t\v\\\"'", escape_letters = "abfnrtv\\\"'";

template <class T, class... Base>
std::optional<T> read_whole(std::string_view text, Base... base) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base...);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

uint64_t bits_at(DType dtype, const std::byte* address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  return bits;
}

uint64_t usual_nan_bits(DType dtype) {
  Element element{};
  Scalar(std::numeric_limits<double>::quiet_NaN()).store(dtype, element.data());
  return bits_at(dtype, element.data());
}

bool store_floating(std::string_view number, DType dtype, std::byte* address) {
  if (number.starts_with(nan_with_bits) && number.ends_with(')')) {
    number.remove_prefix(nan_with_bits.size());
    const auto bits = read_whole<uint64_t>(number.substr(0, number.size() - 1), 16);
    if (!bits) return false;
    std::memcpy(address, &*bits, size_of(dtype));
    return bits_at(dtype, address) == *bits && std::isnan(Scalar::load(dtype, address).to_double());
  }
  // Reading a float by way of a double would round twice.
  std::optional<double> value;
  if (dtype != DType::f64) value = read_whole<float>(number);
  if (!value) value = read_whole<double>(number);
  if (value) Scalar(*value).to(dtype).store(dtype, address);
  return value.has_value();
}

bool store_whole(std::string_view number, DType dtype, std::byte* address) {
  std::optional<int64_t> value = read_whole<int64_t>(number);
  // PyTorch prints large integer elements in floating-point notation.
  if (const auto real = read_whole<double>(number);
      !value && real && std::abs(*real) < 0x1p63 && *real == std::trunc(*real))
    value = static_cast<int64_t>(*real);
  if (!value || Scalar(*value).to(dtype).to_int() != *value) return false;
  Scalar(*value).to(dtype).store(dtype, address);
  return true;
}

/// The byte that the escape after a backslash stands for.
char take_escape(Scanner& scanner) {
  const std::string_view text = scanner.rest().substr(0, 3);
  // PyTorch takes the octal digits of a byte above 127 from a negative number, which puts them below '0'.
  if (text.size() == 3 &&
      std::all_of(text.begin(), text.end(), [](char c) { return c >= ')' && c <= '7'; })) {
    scanner.advance(3);
    return static_cast<char>((text[0] - '0') * 64 + (text[1] - '0') * 8 + (text[2] - '0'));
  }
  if (text.size() == 3 && text[0] == 'x') {
    if (const auto code = read_whole<uint8_t>(text.substr(1), 16)) {
      scanner.advance(3);
      return static_cast<char>(*code);
    }
  }
  const size_t letter = text.empty() ? std::string_view::npos : escape_letters.find(text[0]);
  if (letter == std::string_view::npos) scanner.unexpected("an escape such as \\n or \\101");
  scanner.advance(1);
  return escaped[letter];
}

}  // namespace

std::string_view scan_number(Scanner& scanner) {
  const size_t start = scanner.mark();
  if (scanner.word("+-").empty()) scanner.unexpected("a number");
  if (scanner.since(start) == "nan" && scanner.rest().starts_with("(0x")) {
    scanner.advance(1);
    scanner.word();
    scanner.expect(")");
  }
  return scanner.since(start);
}

DType spelled_dtype(std::string_view number) {
  if (number == "True" || number == "False") return DType::boolean;
  return number.find_first_not_of("+-0123456789") == std::string_view::npos ? DType::i64 : DType::f64;
}

bool store_number(std::string_view number, DType dtype, std::byte* address) {
  if (number == "True") number = "1";
  if (number == "False") number = "0";
  if (number.starts_with('+')) number.remove_prefix(1);
  return is_floating(dtype) ? store_floating(number, dtype, address) : store_whole(number, dtype, address);
}

void parse_element(Scanner& scanner, DType dtype, std::byte* address) {
  const size_t start = scanner.mark();
  const std::string_view number = scan_number(scanner);
  if (!store_number(number, dtype, address))
    fail_at(scanner.locate(start), "'{:.40}' is not a number that {} can hold", number, text_name(dtype));
}

Scalar parse_number(Scanner& scanner, DType dtype) {
  Element element{};
  parse_element(scanner, dtype, element.data());
  return Scalar::load(dtype, element.data());
}

std::string element_text(DType dtype, const std::byte* address) {
  const Scalar value = Scalar::load(dtype, address);
  if (!is_floating(dtype)) return std::to_string(value.to_int());
  const double real = value.to_double();
  if (std::isnan(real)) {
    const uint64_t bits = bits_at(dtype, address);
    return bits == usual_nan_bits(dtype) ? "nan" : fmt::format("{}{:x})", nan_with_bits, bits);
  }
  return dtype == DType::f64 ? fmt::format("{}", real) : fmt::format("{}", static_cast<float>(real));
}

std::string number_text(Scalar value) {
  if (!value.is_floating()) return to_string(value);
  Element element{};
  value.store(value.dtype(), element.data());
  const std::string text = element_text(value.dtype(), element.data());
  return spelled_dtype(text) == value.dtype() ? text : text + ".";
}

std::string parse_string(Scanner& scanner) {
  const size_t start = scanner.mark();
  const char quote = scanner.peek();
  if (quote != '"' && quote != '\'') scanner.unexpected("a string");
  scanner.advance(1);
  std::string text;
  while (!scanner.rest().empty() && scanner.rest().front() != '\n') {
    const char c = scanner.rest().front();
    scanner.advance(1);
    if (c == quote) return text;
    text += c == '\\' ? take_escape(scanner) : c;
  }
  fail_at(scanner.locate(start), "this string has no closing quotation mark");
}

std::string string_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto code = static_cast<uint8_t>(c);
    if (const size_t letter = escaped.find(c); letter != std::string_view::npos && c != '\'')
      quoted += {'\\', escape_letters[letter]};
    else if (code < ' ' || code > '~')
      quoted += fmt::format("\\{:03o}", code);
    else
      quoted += c;
  }
  return quoted + '"';
}

}  // namespace braze::detail
