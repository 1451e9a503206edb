#include "ir/text/tensor_literal.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/text/rounding.h"
#include "ir/text/tokens.h"

namespace braze::detail {
namespace {

/// One element, which is read once the trailer has told the dtype.
struct Cell {
  size_t mark;
  double scale = 1;
  int64_t matrix = 0;  ///< Which of the matrices of a tensor with more than two dimensions.
  int64_t row = 0;     ///< Counted only where rows were printed in bands of columns.
};

std::vector<Cell> scan_braces(Scanner& scanner) {
  std::vector<Cell> cells;
  const auto scan_cell = [&] {
    cells.push_back({scanner.mark()});
    scan_number(scanner);
  };
  scanner.items("}", scan_cell, limits::text_elements);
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
      scan_number(scanner);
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

TensorType implied_type(Scanner& scanner, const std::vector<Cell>& cells, const Type& annotation) {
  if (annotation.is_complete()) return annotation.tensor;
  TensorType type{annotation.has_dtype ? annotation.tensor.dtype : DType::i64};
  const size_t end = scanner.mark();
  for (const Cell& cell : cells) {
    scanner.rewind(cell.mark);
    if (!annotation.has_dtype && spelled_dtype(scan_number(scanner)) == DType::f64) type.dtype = DType::f64;
  }
  scanner.rewind(end);
  if (cells.size() != 1)
    type.sizes = {static_cast<int64_t>(cells.size())};
  else if (annotation.has_rank)
    type.sizes.assign(annotation.tensor.sizes.size(), 1);
  return type;
}

void refuse_rounded(Scanner& scanner, const std::vector<Cell>& cells, DType dtype, bool is_table) {
  std::vector<PrintedElement> elements;
  for (const Cell& cell : cells) {
    scanner.rewind(cell.mark);
    elements.push_back({scan_number(scanner), cell.scale});
  }
  // Six digits of a number below 10 are within 5e-6 of it, in both senses, a twentieth of float32's
  // tolerance.
  if (!is_table && scanner.widest_float && *scanner.widest_float != DType::f64) {
    scanner.rewind(cells[0].mark);
    if (std::fabs(parse_number(scanner, DType::f64).to_double()) < 10) return;
  }
  if (const std::optional<size_t> position = find_rounded(elements, dtype, is_table))
    fail_at(scanner.locate(cells[*position].mark),
            "PyTorch rounded this constant when it printed {:.40}. Save the model as an archive, which keeps "
            "every digit: traced.save(\"model.pt\")",
            elements[*position].text);
}

}  // namespace

HostTensor parse_tensor_literal(Scanner& scanner, const Type& annotation) {
  const Location start = scanner.here();
  const bool is_table = !scanner.accept("{");
  const std::vector<Cell> cells = is_table ? scan_table(scanner) : scan_braces(scanner);
  const bool has_trailer = scanner.accept("[");
  const TensorType type = has_trailer ? parse_trailer(scanner) : implied_type(scanner, cells, annotation);
  const size_t end = scanner.mark();
  try {
    check_sizes(type.sizes);
  } catch (const Error& error) {
    throw Error(error.message(), start);
  }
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
