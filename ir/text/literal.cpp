#include "ir/text/literal.h"

#include <algorithm>

#include "ir/base/datum.h"
#include "ir/text/annotation.h"
#include "ir/text/tensor_literal.h"
#include "ir/text/tokens.h"

namespace braze::detail {
namespace {

const Type& without_optional(const Type& type) {
  return type.kind == Kind::optional ? without_optional(type.elements.at(0)) : type;
}

Literal parse_scalar(Scanner& scanner, Kind annotated) {
  const size_t start = scanner.mark();
  DType dtype = spelled_dtype(scan_number(scanner));
  if (scanner.since(start).ends_with('j'))
    fail_at(scanner.locate(start), "complex numbers are not supported");
  scanner.rewind(start);
  if (annotated == Kind::integer) dtype = DType::i64;
  if (annotated == Kind::real) dtype = DType::f64;
  if (annotated == Kind::boolean) dtype = DType::boolean;
  const Scalar number = parse_number(scanner, dtype);
  return {Datum(number).kind(), number};
}

Literal parse_tuple(Scanner& scanner, const Type& annotation) {
  Literal tuple{Kind::tuple};
  scanner.items(")", [&] {
    const size_t index = tuple.items.size();
    const bool annotated = annotation.kind == Kind::tuple && index < annotation.elements.size();
    tuple.items.push_back(parse_literal(scanner, annotated ? annotation.elements[index] : Type()));
    tuple.type.elements.push_back(tuple.items.back().type);
  });
  return tuple;
}

Literal parse_list(Scanner& scanner, const Type& annotation) {
  Type element = annotation.kind == Kind::list ? annotation.elements.at(0) : Type();
  std::vector<Literal> items;
  scanner.items("]", [&] { items.push_back(parse_literal(scanner, element)); });
  if (element.kind == Kind::unknown) {
    const auto all_are = [&](Kind a, Kind b) {
      return std::all_of(items.begin(), items.end(),
                         [&](const Literal& item) { return item.type.kind == a || item.type.kind == b; });
    };
    element = all_are(Kind::integer, Kind::integer) ? Kind::integer
              : all_are(Kind::integer, Kind::real)  ? Kind::real
                                                    : items[0].type;
  }
  if (element.kind != Kind::integer && element.kind != Kind::real)
    return {Type::list_of(element), std::nullopt, std::move(items)};
  Shape integers;
  std::vector<double> reals;
  for (const Literal& item : items) {
    const Scalar* number = item.value ? std::get_if<Scalar>(&*item.value) : nullptr;
    if (!number) fail_at(scanner.here(), "the list that ends here may hold only numbers");
    element.kind == Kind::integer ? integers.push_back(number->to_int())
                                  : reals.push_back(number->to_double());
  }
  return {Type::list_of(element), element.kind == Kind::integer ? Attribute(integers) : Attribute(reals)};
}

Literal parse_value(Scanner& scanner, const Type& annotation) {
  if (scanner.accept("None")) return {Kind::none};
  if (scanner.accept("[<Tensors>]")) return {Type::list_of(Kind::tensor), Elided{}};
  const char first = scanner.peek();
  // PyTorch's text does not hold the contents of these, or braze has no use for them.
  if (first == '<' || scanner.accept("object") || (annotation.kind == Kind::opaque && first == '{')) {
    scanner.skip_item();
    return {Kind::tensor, Elided{}};
  }
  if (scanner.accept("annotate(")) {
    const Type type = parse_type(scanner);
    scanner.expect(",");
    // The value must be of the node's own type, where that says anything.
    const bool is_vague = annotation.kind == Kind::unknown || annotation.kind == Kind::opaque ||
                          annotation.kind == Kind::number;
    Literal literal = parse_literal(scanner, is_vague ? type : annotation);
    scanner.expect(")");
    return literal;
  }
  if (first == '"' || first == '\'') return {Kind::string, parse_string(scanner)};
  if (annotation.is_tensor() || first == '{') {
    HostTensor tensor = parse_tensor_literal(scanner, annotation);
    return {tensor.type(), std::move(tensor)};
  }
  if (scanner.accept("(")) return parse_tuple(scanner, annotation);
  if (scanner.accept("[")) return parse_list(scanner, annotation);
  return parse_scalar(scanner, annotation.kind);
}

template <class T>
std::string list_text(const std::vector<T>& numbers) {
  std::string text;
  for (const T number : numbers) text += (text.empty() ? "" : ", ") + number_text(number);
  return "[" + text + "]";
}

}  // namespace

Literal parse_literal(Scanner& scanner, const Type& annotation) {
  const Scanner::Nested nested(scanner);
  const Type& expected = without_optional(annotation);
  Literal literal = parse_value(scanner, expected);
  if (annotation.kind != Kind::unknown && !literal.is_sequence() && literal.type.kind != Kind::none)
    literal.type = annotation;
  return literal;
}

std::string literal_text(const Attribute& value, const Type& annotation) {
  const Type& expected = without_optional(annotation);
  if (const auto* number = std::get_if<Scalar>(&value))
    return number_text(expected.kind == Kind::boolean ? number->to(DType::i64) : *number);
  if (const auto* text = std::get_if<std::string>(&value)) return string_text(*text);
  if (const auto* integers = std::get_if<Shape>(&value)) return list_text(*integers);
  if (const auto* reals = std::get_if<std::vector<double>>(&value))
    return reals->empty() ? "annotate(List[float], [])" : list_text(*reals);
  if (const auto* tensor = std::get_if<HostTensor>(&value)) return tensor_literal_text(*tensor, expected);
  if (std::holds_alternative<Elided>(value)) return "<Tensor>";
  bug("a graph can only be the Subgraph attribute of a node");
}

}  // namespace braze::detail
