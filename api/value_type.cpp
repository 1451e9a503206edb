#include <braze/value_type.h>

#include "api/access.h"
#include "ir/text/literal.h"
#include "ir/text/tokens.h"

namespace braze {
namespace detail {
namespace {

Datum datum_of(const Literal& literal) {
  std::vector<Datum> items;
  for (const Literal& item : literal.items) items.push_back(datum_of(item));
  if (literal.is_sequence())
    return literal.type.kind == Kind::list ? Datum::list(items) : Datum::tuple(items);
  if (!literal.value) return {};
  if (const auto* number = std::get_if<Scalar>(&*literal.value)) return *number;
  if (const auto* text = std::get_if<std::string>(&*literal.value)) return *text;
  if (const auto* integers = std::get_if<Shape>(&*literal.value)) return Datum::ints(*integers);
  if (const auto* tensor = std::get_if<HostTensor>(&*literal.value)) return Tensor::from_host(*tensor);
  const auto* reals = std::get_if<std::vector<double>>(&*literal.value);
  if (!reals) fail("this is not a value");
  for (const double real : *reals) items.emplace_back(Scalar(real));
  return Datum::list(items);
}

Datum parse_datum(Scanner& scanner, const std::string& text, const Type& type) {
  if (type.kind == Kind::boolean && scanner.accept("true")) return Scalar(true);
  if (type.kind == Kind::boolean && scanner.accept("false")) return Scalar(false);
  if (!type.is_tensor() || scanner.peek() == '{') return datum_of(parse_literal(scanner, type));
  const DType dtype = type.has_dtype ? type.tensor.dtype : spelled_dtype(text);
  return Tensor::from_host(HostTensor::of(parse_number(scanner, dtype), dtype));
}

Scalar number_of_kind(Scalar value, Kind kind) {
  if (kind == Kind::number) return value;
  const Scalar cast = value.to(kind == Kind::real      ? DType::f64
                               : kind == Kind::integer ? DType::i64
                                                       : DType::boolean);
  if (kind != Kind::real && cast.to_double() != value.to_double())
    fail("is of type {}, but was given {}", to_string(Type(kind)), to_string(value));
  return cast;
}

}  // namespace

Datum api::from_stored(const Datum& tensor, const Type& type) {
  if (type.is_tensor() || type.kind == Kind::unknown) return tensor;
  if (type.kind == Kind::optional) return from_stored(tensor, type.elements[0]);
  const TensorType& given = detail::Tensor::type_of(tensor);
  if (type.is_number() && given.numel() == 1) return number_of_kind(tensor.tensor()->item(), type.kind);
  if (type.kind != Kind::list || !type.elements[0].is_number() || given.rank() != 1)
    fail("is of type {}, but was given a tensor {}", to_string(type), to_string(given));
  const HostTensor host = detail::Tensor(tensor).to_host();
  std::vector<Datum> items;
  for (int64_t i = 0; i < given.numel(); ++i)
    items.emplace_back(number_of_kind(host.get(i), type.elements[0].kind));
  return Datum::list(items);
}

}  // namespace detail

using detail::api::Access;

ValueType::ValueType(const detail::Type& type) : type_(std::make_shared<const detail::Type>(type)) {}
ValueType::ValueType() : ValueType(detail::Type()) {}

ValueType::ValueType(DType dtype, const Shape& sizes) {
  detail::check_sizes(sizes);
  type_ = std::make_shared<const detail::Type>(detail::TensorType::contiguous(dtype, sizes));
}

ValueType ValueType::of(const Value& value) {
  detail::Type type = detail::api::to_datum(value).type();
  type.has_strides = false;
  return ValueType(type);
}

ValueType::Kind ValueType::kind() const {
  static_assert(static_cast<int>(Kind::opaque) == static_cast<int>(detail::Kind::opaque));
  return static_cast<Kind>(Access::inner(*this).kind);
}

std::optional<DType> ValueType::dtype() const {
  return Access::inner(*this).has_dtype ? std::optional(type_->tensor.dtype) : std::nullopt;
}

std::optional<Shape> ValueType::sizes() const {
  return Access::inner(*this).has_rank ? std::optional(type_->tensor.sizes) : std::nullopt;
}

std::optional<Shape> ValueType::strides() const {
  const detail::Type& type = Access::inner(*this);
  const bool is_dense =
      type.is_complete() && type.has_strides && detail::is_dense(type.tensor.sizes, type.tensor.strides);
  return is_dense ? std::optional(type.tensor.strides) : std::nullopt;
}

std::vector<ValueType> ValueType::elements() const {
  std::vector<ValueType> elements;
  for (const detail::Type& element : Access::inner(*this).elements) elements.push_back(ValueType(element));
  return elements;
}

std::string ValueType::text() const { return to_string(Access::inner(*this)); }

Value ValueType::parse(const std::string& text) const {
  if (kind() == Kind::optional) return text == "None" ? Value() : elements()[0].parse(text);
  if ((kind() == Kind::string || kind() == Kind::device) && !text.starts_with('"')) return text;
  try {
    detail::Scanner scanner(std::make_shared<detail::Source>(detail::Source{{}, text}), 0);
    const detail::Datum value = detail::parse_datum(scanner, text, *type_);
    if (scanner.peek() != '\0') scanner.unexpected("nothing more");
    return detail::api::to_value(value);
  } catch (const detail::Error& error) {
    detail::fail("{}", error.message());  // Its location would name no file.
  }
}

Value ValueType::convert(const Tensor& tensor) const {
  return detail::api::to_value(detail::api::from_stored(Access::handle(tensor), Access::inner(*this)));
}

std::string_view dtype_name(DType dtype) { return detail::short_name(dtype); }
int dtype_size(DType dtype) { return detail::size_of(dtype); }

}  // namespace braze
