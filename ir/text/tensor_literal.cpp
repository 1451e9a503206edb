#include "ir/text/tensor_literal.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include "ir/base/located.h"
#include "ir/text/tokens.h"

namespace braze::detail {
namespace {

/// One element, which is read once the trailer has told the dtype.
struct Cell {
  size_t mark;
  std::string_view text;
  double scale = 1;    ///< The common factor of its table.
  int64_t matrix = 0;  ///< Which of the matrices of a tensor with more than two dimensions.
  int64_t row = 0;     ///< Counted only where rows were printed in bands of columns.
};

std::vector<Cell> scan_braces(Scanner& scanner) {
  std::vector<Cell> cells;
  scanner.items("}", [&] { cells.push_back({scanner.mark(), scan_number(scanner)}); }, limits::text_elements);
  return cells;
}

/// PyTorch's table has headings: `(2,.,.) =` for a matrix, `0.001 *` for a common factor, and
/// `Columns 1 to 6` where rows are too wide for a line.
std::vector<Cell> scan_table(Scanner& scanner) {
  std::vector<Cell> cells;
  Cell heading{};
  int64_t band_width = 0, in_band = 0;
  while (scanner.peek() != '[') {
    if (scanner.accept("(")) {
      scanner.items(")", [&] { scanner.word(); });
      scanner.expect("=");
      heading = {.matrix = heading.matrix + 1};
      band_width = 0;
    } else if (scanner.accept("Columns")) {
      const int64_t first = parse_number(scanner, DType::i32).to_int();
      scanner.expect("to");
      band_width = parse_number(scanner, DType::i32).to_int() - first + 1;
      in_band = 0;
    } else {
      if (cells.size() == limits::text_elements)
        scanner.too_many("elements in one tensor", limits::text_elements);
      heading.mark = scanner.mark();
      heading.text = scan_number(scanner);
      if (scanner.accept("*")) {
        scanner.rewind(heading.mark);
        heading.scale = parse_number(scanner, DType::f64).to_double();
        scanner.expect("*");
        continue;
      }
      heading.row = band_width > 0 ? in_band++ / band_width : 0;
      cells.push_back(heading);
    }
  }
  std::sort(cells.begin(), cells.end(), [](const Cell& a, const Cell& b) {
    return std::tie(a.matrix, a.row, a.mark) < std::tie(b.matrix, b.row, b.mark);
  });
  return cells;
}

/// `CPUFloatType{2,3} ]`, or in older versions `Variable[CPUFloatType]{2,3} ]`.
TensorType parse_trailer(Scanner& scanner) {
  const size_t start = scanner.mark();
  const std::string_view name = scanner.word("[]");
  const auto dtype = std::find_if(all_dtypes.begin(), all_dtypes.end(), [&](DType candidate) {
    return name.find(fmt::format("CPU{}Type", text_name(candidate))) != std::string_view::npos ||
           name.find(fmt::format("CUDA{}Type", text_name(candidate))) != std::string_view::npos;
  });
  if (dtype == all_dtypes.end())
    fail_at(scanner.locate(start), "tensors of type '{:.40}' are not supported", name);
  TensorType type{*dtype};
  scanner.expect("{");
  scanner.items("}", [&] { type.sizes.push_back(parse_number(scanner, DType::i64).to_int()); });
  scanner.expect("]");
  return type;
}

TensorType implied_type(const std::vector<Cell>& cells, const Type& annotation) {
  if (annotation.is_complete()) return annotation.tensor;
  TensorType type{annotation.has_dtype ? annotation.tensor.dtype : DType::i64};
  for (const Cell& cell : cells)
    if (!annotation.has_dtype && spelled_dtype(cell.text) == DType::f64) type.dtype = DType::f64;
  if (cells.size() != 1)
    type.sizes = {static_cast<int64_t>(cells.size())};
  else if (annotation.has_rank)
    type.sizes.assign(annotation.tensor.sizes.size(), 1);
  return type;
}

// PyTorch prints a tensor's elements with four decimals or six significant digits. An element counts as
// rounded if its text fills them all, and the dtype has other values that would print the same.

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

std::optional<Decimal> read_decimal(const Cell& element) {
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

/// The position of an element that the text of a tensor shows to be rounded, if there is one. Outside a
/// table, there is a lone element in braces.
std::optional<size_t> find_rounded(std::span<const Cell> elements, DType dtype, bool is_table) {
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

void refuse_rounded(Scanner& scanner, const std::vector<Cell>& cells, DType dtype, bool is_table) {
  // Six digits of a number below 10 are within 5e-6 of it, in both senses, a twentieth of float32's
  // tolerance.
  if (!is_table && scanner.widest_float && *scanner.widest_float != DType::f64) {
    scanner.rewind(cells[0].mark);
    if (std::fabs(parse_number(scanner, DType::f64).to_double()) < 10) return;
  }
  if (const std::optional<size_t> position = find_rounded(cells, dtype, is_table))
    fail_at(scanner.locate(cells[*position].mark),
            "PyTorch rounded this constant when it printed {:.40}. Save the model as an archive, which keeps "
            "every digit: traced.save(\"model.pt\")",
            cells[*position].text);
}

}  // namespace

HostTensor parse_tensor_literal(Scanner& scanner, const Type& annotation) {
  const Location start = scanner.here();
  const bool is_table = !scanner.accept("{");
  const std::vector<Cell> cells = is_table ? scan_table(scanner) : scan_braces(scanner);
  const bool has_trailer = scanner.accept("[");
  const TensorType type = has_trailer ? parse_trailer(scanner) : implied_type(cells, annotation);
  const size_t end = scanner.mark();
  located_at(start, [&] { check_sizes(type.sizes); });
  if (type.numel() != static_cast<int64_t>(cells.size()))
    fail_at(start, "a constant of type {} needs {} elements, but has {}", to_string(type), type.numel(),
            cells.size());

  // PyTorch puts a lone element in braces. braze's own braces have a complete annotation or a trailer.
  if (is_table ||
      (cells.size() == 1 && !has_trailer && (scanner.is_from_pytorch || !annotation.is_complete())))
    refuse_rounded(scanner, cells, type.dtype, is_table);

  HostTensor tensor(type.dtype, type.sizes);
  for (int64_t i = 0; i < type.numel(); ++i) {
    scanner.rewind(cells[i].mark);
    if (cells[i].scale == 1)
      parse_element(scanner, type.dtype, tensor.data() + i * size_of(type.dtype));
    else
      tensor.set(i, Scalar(parse_number(scanner, DType::f64).to_double() * cells[i].scale).to(type.dtype));
  }
  scanner.rewind(end);
  return tensor;
}

std::string tensor_literal_text(const HostTensor& tensor, const Type& annotation) {
  std::string text = "{";
  for (int64_t i = 0, count = tensor.type().numel(); i < count; ++i) {
    if (i > 0) text += ", ";
    text += element_text(tensor.dtype(), tensor.data() + i * size_of(tensor.dtype()));
  }
  text += '}';
  if (annotation.is_complete() && annotation.tensor.dtype == tensor.dtype() &&
      annotation.tensor.sizes == tensor.sizes())
    return text;
  return fmt::format("{} [ CPU{}Type{{{}}} ]", text, text_name(tensor.dtype()),
                     fmt::join(tensor.sizes(), ", "));
}

}  // namespace braze::detail
