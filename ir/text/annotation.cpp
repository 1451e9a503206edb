#include "ir/text/annotation.h"

#include <algorithm>
#include <utility>

#include "ir/text/tokens.h"

namespace braze::detail {
namespace {

constexpr std::pair<std::string_view, Kind> plain_types[] = {
    {"int", Kind::integer},   {"SymInt", Kind::integer}, {"float", Kind::real},    {"bool", Kind::boolean},
    {"Scalar", Kind::number}, {"number", Kind::number},  {"NoneType", Kind::none}, {"None", Kind::none},
    {"str", Kind::string},    {"string", Kind::string},  {"Device", Kind::device}, {"Dynamic", Kind::tensor}};

bool is_foreign_dtype(std::string_view name) {
  for (const std::string_view prefix : {"Complex", "QInt", "QUInt", "UInt", "Float8_", "Float4_", "Bits"})
    if (name.starts_with(prefix)) return true;
  return false;
}

/// Takes `bracket` only if it touches the token before it.
bool accept_attached(Scanner& scanner, std::string_view bracket) {
  return scanner.rest().starts_with(bracket) && scanner.accept(bracket);
}

/// A size or a stride: a number, `*`, or a symbol such as `SS(-2)`.
int64_t parse_extent(Scanner& scanner) {
  if (scanner.accept("*")) return Type::unknown_size;
  if (scanner.accept("SS(")) {
    scanner.skip_item();
    scanner.expect(")");
    return Type::unknown_size;
  }
  if (!is_digit(scanner.peek())) scanner.unexpected("a size");
  const int64_t extent = parse_number(scanner, DType::i64).to_int();
  scanner.accept("!");  // How PyTorch 1.4 and earlier mark a dimension that is not contiguous.
  return extent;
}

/// What is between a tensor type's parentheses. Returns whether it held any `key=value`.
bool parse_layout(Scanner& scanner, Type& type) {
  Shape& sizes = type.tensor.sizes;
  Shape strides;
  bool has_options = false, has_strides = false;
  scanner.items(")", [&] {
    if (scanner.accept("strides")) {
      scanner.expect("=");
      scanner.expect("[");
      scanner.items("]", [&] { strides.push_back(parse_extent(scanner)); });
      has_strides = true;
    } else if (scanner.peek() >= 'a' && scanner.peek() <= 'z') {
      scanner.word();
      scanner.expect("=");
      scanner.word(":");
      scanner.is_from_pytorch = true;
      has_options = true;
    } else {
      sizes.push_back(parse_extent(scanner));
      if (scanner.accept(":")) strides.push_back(parse_extent(scanner));
    }
  });
  if ((has_strides || !strides.empty()) && strides.size() != sizes.size())
    fail("this type has {} sizes but {} strides", sizes.size(), strides.size());
  Shape known = sizes;
  std::replace(known.begin(), known.end(), Type::unknown_size, int64_t{1});
  check_sizes(known);
  type.has_strides = strides.size() == sizes.size() &&
                     std::find(strides.begin(), strides.end(), Type::unknown_size) == strides.end();
  if (type.has_strides) type.tensor.strides = std::move(strides);
  return has_options;
}

/// `Float(2, 3)`, `Tensor(*, 3)`, or without a rank `Tensor` and `FloatTensor`.
std::optional<Type> parse_tensor_type(Scanner& scanner, std::string_view name) {
  const bool suffixed = name.ends_with("Tensor");
  const auto dtype = dtype_from_text_name(suffixed ? name.substr(0, name.rfind("Tensor")) : name);
  if (!dtype && name != "Tensor" && !is_foreign_dtype(name)) return std::nullopt;
  Type type(Kind::tensor);
  type.has_dtype = dtype.has_value();
  if (dtype) type.tensor.dtype = *dtype;
  if (accept_attached(scanner, "(")) {
    const bool has_options = parse_layout(scanner, type);
    type.has_rank = !(suffixed && has_options && type.tensor.sizes.empty());
    type.has_strides &= type.has_rank;
  }
  accept_attached(scanner, "[Undefined]");
  return is_foreign_dtype(name) ? Type(Kind::tensor) : type;
}

std::vector<Type> parse_types(Scanner& scanner, std::string_view close) {
  std::vector<Type> types;
  scanner.items(close, [&] {
    // A named tuple labels its elements.
    const size_t start = scanner.mark();
    if (scanner.word().empty() || !scanner.accept(":")) scanner.rewind(start);
    types.push_back(parse_type(scanner));
  });
  return types;
}

Type parse_named_type(Scanner& scanner) {
  const size_t start = scanner.mark();
  const std::string_view name = scanner.word("<>");
  if (name.empty() || is_digit(name.front())) {
    scanner.rewind(start);
    scanner.unexpected("a type");
  }
  for (const auto& [text, kind] : plain_types)
    if (name == text) return kind;
  if (auto tensor = parse_tensor_type(scanner, name)) {
    if (const TensorType& type = tensor->tensor;
        tensor->has_dtype && is_floating(type.dtype) && type.rank() > 0)
      scanner.widest_float = promote(scanner.widest_float.value_or(type.dtype), type.dtype);
    return std::move(*tensor);
  }

  Type opaque(Kind::opaque);
  opaque.name = name;
  const bool round = accept_attached(scanner, "(");
  if (!round && (scanner.rest().starts_with("[]") || !accept_attached(scanner, "["))) return opaque;
  if (is_digit(scanner.peek())) fail("unknown dtype '{:.40}'", name);
  std::vector<Type> elements = parse_types(scanner, round ? ")" : "]");
  if (name == "Tuple" || name == "NamedTuple") return Type::tuple_of(std::move(elements));
  if (name == "List" && elements.size() == 1) return Type::list_of(std::move(elements[0]));
  if (name == "Optional" && elements.size() == 1) return Type::optional_of(std::move(elements[0]));
  opaque.name += to_string(Type::tuple_of(std::move(elements)));
  return opaque;
}

int depth_of(const Type& type) {
  int depth = 0;
  for (const Type& element : type.elements) depth = std::max(depth, 1 + depth_of(element));
  return depth;
}

}  // namespace

Type parse_type(Scanner& scanner) {
  const Scanner::Nested nested(scanner);
  const size_t start = scanner.mark();
  try {
    Type type = scanner.accept("(") ? Type::tuple_of(parse_types(scanner, ")")) : parse_named_type(scanner);
    for (int depth = depth_of(type); depth < limits::text_nesting; ++depth) {
      if (accept_attached(scanner, "[]"))
        type = Type::list_of(std::move(type));
      else if (accept_attached(scanner, "?"))
        type = Type::optional_of(std::move(type));
      else
        return type;
    }
    fail("this type is nested more than {} levels deep", limits::text_nesting);
  } catch (const Error& error) {
    if (error.located()) throw;
    throw Error(error.message(), scanner.locate(start));
  }
}

}  // namespace braze::detail
