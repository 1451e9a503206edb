#include "formats/export/values.h"

#include "ir/base/error.h"

namespace braze::detail::torch {

Json::const_iterator Choice::checked(const Json& json) {
  if (!json.is_object() || json.size() != 1)
    fail("expected an object with one key, but got {}", json.type_name());
  return json.begin();
}

const Json& array(const Json& json) {
  if (!json.is_array()) fail("expected an array, but got {}", json.type_name());
  return json;
}

int64_t integer(const Json& json) {
  if (!json.is_number_integer()) fail("expected an integer, but got {}", json.type_name());
  return json.get<int64_t>();
}

std::vector<std::string> tensors_in(const Json& argument) {
  const Choice choice(argument);
  if (choice.name == "as_tensor") return {choice.value.at("name").get<std::string>()};
  std::vector<std::string> names;
  if (choice.name == "as_tensors")
    for (const Json& item : array(choice.value)) names.push_back(item.at("name").get<std::string>());
  return names;
}

int64_t dtype_code(const Json& json) {
  constexpr int64_t bfloat16 = 13;
  const int64_t code = integer(json);
  if (code < 1 || code > bfloat16) fail("the dtype numbered {} in the export schema is not supported", code);
  return code == bfloat16 ? torch_code(DType::bf16) : code - 1;
}

Type tensor_type(const Json& meta) {
  constexpr int64_t strided = 7;
  if (integer(meta.at("layout")) != strided) fail("sparse tensors are not supported");
  Type type(Kind::tensor);
  type.has_dtype = type.has_rank = true;
  type.tensor.dtype = dtype_from_torch_code(dtype_code(meta.at("dtype")));
  Shape known;
  for (const Json& size : array(meta.at("sizes"))) {
    known.push_back(size.contains("as_int") ? integer(size.at("as_int")) : 1);
    type.tensor.sizes.push_back(size.contains("as_int") ? known.back() : Type::unknown_size);
  }
  check_sizes(known);
  return type;
}

}  // namespace braze::detail::torch
