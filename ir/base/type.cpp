#include "ir/base/type.h"

#include <algorithm>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

std::string listed(const Shape& sizes) {
  std::string text;
  for (const int64_t size : sizes)
    text += (text.empty() ? "" : ", ") + (size == Type::unknown_size ? "*" : std::to_string(size));
  return text;
}

std::string tensor_text(const Type& type) {
  const std::string_view head = type.has_dtype ? text_name(type.tensor.dtype) : "Tensor";
  if (!type.has_rank) return std::string(head);
  const bool strided = type.has_strides && type.tensor.rank() > 0;
  return fmt::format("{}({}{})", head, listed(type.tensor.sizes),
                     strided ? ", strides=[" + listed(type.tensor.strides) + "]" : "");
}

}  // namespace

TensorType TensorType::contiguous(DType dtype, Shape sizes) {
  Shape strides = contiguous_strides(sizes);
  return {dtype, std::move(sizes), std::move(strides)};
}

std::string to_string(const TensorType& type) {
  return fmt::format("{}({})", text_name(type.dtype), listed(type.sizes));
}

Type Type::list_of(Type element) {
  Type type(Kind::list);
  type.elements.push_back(std::move(element));
  return type;
}

Type Type::optional_of(Type element) {
  if (element.kind == Kind::optional || element.kind == Kind::none) return element;
  Type type(Kind::optional);
  type.elements.push_back(std::move(element));
  return type;
}

Type Type::tuple_of(std::vector<Type> elements) {
  Type type(Kind::tuple);
  type.elements = std::move(elements);
  return type;
}

bool Type::is_complete() const {
  return is_tensor() && has_dtype && has_rank &&
         std::count(tensor.sizes.begin(), tensor.sizes.end(), unknown_size) == 0;
}

std::string to_string(const Type& type) {
  switch (type.kind) {
    case Kind::unknown: return "Tensor";
    case Kind::tensor: return tensor_text(type);
    case Kind::integer: return "int";
    case Kind::real: return "float";
    case Kind::boolean: return "bool";
    case Kind::number: return "Scalar";
    case Kind::none: return "NoneType";
    case Kind::string: return "str";
    case Kind::device: return "Device";
    case Kind::list: return to_string(type.elements.at(0)) + "[]";
    case Kind::optional: return to_string(type.elements.at(0)) + "?";
    case Kind::opaque: return type.name;
    case Kind::tuple: break;
  }
  std::string text;
  for (const Type& element : type.elements) text += (text.empty() ? "" : ", ") + to_string(element);
  return "(" + text + ")";
}

}  // namespace braze::detail
