#include "ir/text/rounding.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <vector>

#include "ir/base/scalar.h"

namespace braze::detail {
namespace {

constexpr size_t table_decimals = 4, general_digits = 6;
/// A table of whole numbers has no decimals, unless one of them is this large.
constexpr double largest_plain_whole = 1e9;

/// A finite number, as it is written.
struct Decimal {
  double value = 0;      ///< With its table's factor.
  double last_unit = 1;  ///< What 1 in its last place is worth.
  size_t decimals = 0;
  std::string digits;  ///< The significant ones.
};

std::optional<Decimal> read_decimal(const PrintedElement& element) {
  const std::string_view text = element.text;
  Decimal decimal;
  std::from_chars(text.begin(), text.end(), decimal.value);
  decimal.value *= element.scale;
  const std::string_view mantissa = text.substr(0, text.find('e'));
  if (mantissa.find_first_not_of("-.0123456789") != std::string_view::npos) return std::nullopt;
  for (const char c : mantissa)
    if (c > '0' || (c == '0' && !decimal.digits.empty())) decimal.digits += c;
  if (const size_t point = mantissa.find('.'); point != std::string_view::npos)
    decimal.decimals = mantissa.size() - point - 1;
  std::string_view power = text.substr(std::min(mantissa.size() + 1, text.size()));
  power.remove_prefix(power.starts_with('+'));
  int exponent = 0;
  std::from_chars(power.begin(), power.end(), exponent);
  decimal.last_unit = std::pow(10.0, exponent - static_cast<double>(decimal.decimals)) * element.scale;
  return decimal;
}

/// Whether a neighbour of the nearest value of `dtype` is within half a unit of the number too.
bool is_ambiguous(const Decimal& decimal, DType dtype) {
  const auto nearest = [&](double x) { return Scalar(x).to(dtype).to_double(); };
  const double own = nearest(decimal.value), reach = decimal.last_unit / 2;
  return std::ranges::any_of(std::initializer_list<double>{-reach, -reach / 2, reach / 2, reach},
                             [&](double step) {
                               const double other = nearest(decimal.value + step);
                               return other != own && std::fabs(other - decimal.value) <= reach;
                             });
}

/// Such as 0.0625. Rounding gives one with four decimals or more only once in 625 times.
bool is_binary_fraction(const Decimal& decimal) {
  const double places = std::round(-std::log10(decimal.last_unit));
  const double shifted = decimal.value * std::exp2(places);
  return places >= table_decimals && shifted == std::trunc(shifted);
}

bool shows_rounding(const Decimal& decimal, DType dtype, bool is_table, bool has_table_decimals) {
  // An integer must be exact, so the zeros that an exponent stands for do not count as known.
  if (!is_floating(dtype)) return decimal.last_unit > 1;
  // A table without decimals holds whole numbers, which lose digits only to an exponent.
  if (is_table && !has_table_decimals && decimal.last_unit <= 1) return false;
  const bool is_full = has_table_decimals || decimal.digits.size() == general_digits;
  const bool ends_in_digit = !decimal.digits.empty() && decimal.digits.back() != '0';
  return is_full && ends_in_digit && is_ambiguous(decimal, dtype) && !is_binary_fraction(decimal);
}

}  // namespace

std::optional<size_t> find_rounded(std::span<const PrintedElement> elements, DType dtype, bool is_table) {
  std::vector<std::pair<size_t, Decimal>> finite;
  for (size_t i = 0; i < elements.size(); ++i)
    if (std::optional<Decimal> decimal = read_decimal(elements[i]))
      finite.emplace_back(i, std::move(*decimal));
  const auto all = [&](auto holds) {
    return std::ranges::all_of(finite, [&](const auto& entry) { return holds(entry.second); });
  };
  const bool has_table_decimals =
      is_table && all([](const Decimal& x) { return x.decimals == table_decimals; });
  for (const auto& [position, decimal] : finite)
    if (shows_rounding(decimal, dtype, is_table, has_table_decimals)) return position;
  // Decimals are only printed if some element has a fraction, and here none is left.
  const auto is_plain_whole = [](const Decimal& x) {
    return x.value == std::trunc(x.value) && std::fabs(x.value) < largest_plain_whole;
  };
  if (has_table_decimals && !finite.empty() && is_floating(dtype) && all(is_plain_whole))
    return finite[0].first;
  return std::nullopt;
}

}  // namespace braze::detail
