#include "codegen/cuda/ops.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "codegen/templates.h"
#include "ir/base/error.h"
#include "ir/ops/builder/custom.h"

namespace braze::detail::cuda {
namespace {

std::string filled(std::string_view code, DType dtype, const std::vector<std::string>& operands) {
  std::string text;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i] != '$') {
      text += code[i];
      continue;
    }
    const char key = code[++i];
    if (key == 'f' && dtype == DType::f32) text += 'f';
    if (key == 'T') text += c_type(dtype);
    if (key == 'U') text += dtype == DType::i64 ? "u64" : "unsigned";
    if (key == '<') {
      text += operands.at(code[i + 1] - '0');
      i += 2;
    }
  }
  return text;
}

/// Decimal where that reads back exactly, bits otherwise.
std::string floating_literal(double number, DType dtype, uint64_t bits) {
  const bool single = dtype == DType::f32;
  const double least = single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  if (!std::isfinite(number) || (number != 0 && std::abs(number) < least))
    return single ? fmt::format("__uint_as_float({:#x}u)", bits)
                  : fmt::format("__longlong_as_double({:#x}ull)", bits);
  // Nine digits are far enough from a tie to survive a compiler that rounds through double.
  std::string digits = single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
  if (single && digits.size() > 7) digits = fmt::format("{:.9g}", number);
  if (digits.find_first_of(".e") == std::string::npos) digits += '.';
  if (single) digits += 'f';
  return std::signbit(number) ? "(" + digits + ")" : digits;
}

}  // namespace

std::string_view c_type(DType dtype) {
  switch (dtype) {
    case DType::i32: return "int";
    case DType::f32: return "float";
    case DType::f64: return "double";
    case DType::boolean:
    case DType::u8:
    case DType::i8:
    case DType::i16:
    case DType::i64:
    case DType::f16:
    case DType::bf16: break;
  }
  return short_name(dtype);
}

std::string literal(const Scalar& value, DType dtype) {
  const Scalar element = value.to(dtype);
  uint64_t bits = 0;
  value.store(dtype, &bits);
  if (dtype == DType::boolean) return element.to_bool() ? "true" : "false";
  if (is_half(dtype)) return fmt::format("{:#06x}", bits);
  if (is_floating(dtype)) return floating_literal(element.to_double(), dtype, bits);
  const std::string_view suffix = dtype == DType::i64 ? "ll" : "";
  // C has no negative literals, and the lowest value's magnitude does not fit its type.
  if (dtype >= DType::i32 && element.identical(lowest(dtype)))
    return fmt::format("({}{} - 1)", element.to_int() + 1, suffix);
  return fmt::format("{}{}", element.to_int(), suffix);
}

std::string expression(Pointwise op, DType dtype, const std::vector<std::string>& operands) {
  const Templates row = templates(op);
  const std::string_view code = is_floating(dtype)  ? row.floats
                                : is_integer(dtype) ? row.integers
                                                    : row.bools;
  if (code.empty() || (is_half(dtype) && op != Pointwise::where))
    bug("{} has no CUDA template for {}", detail::row(op).name, short_name(dtype));
  return filled(code, dtype, operands);
}

std::string expression(const CustomOp& op, DType dtype, const std::vector<std::string>& operands) {
  if (op.cuda.empty()) fail("custom op '{}' has no CUDA template, so it runs only on the CPU", op.name);
  return fmt::format("{}(({}))", c_type(dtype), filled(op.cuda, dtype, operands));
}

std::string conversion(DType from, DType to, const std::string& operand) {
  if (from == to) return operand;
  if (is_half(from))
    return conversion(DType::f32, to, fmt::format("{}_to_float({})", short_name(from), operand));
  if (is_half(to))
    return fmt::format("float_to_{}({})", short_name(to), conversion(from, DType::f32, operand));
  if (to == DType::boolean) return operand + " != 0";
  if (is_floating(from) && is_integer(to)) {
    const DType wide = to == DType::i64 || to == DType::u8 ? DType::i64 : DType::i32;
    return conversion(wide, to, fmt::format("truncate_to_{}({})", short_name(wide), operand));
  }
  return fmt::format("{}({})", c_type(to), operand);
}

}  // namespace braze::detail::cuda
