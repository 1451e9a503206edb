#pragma once

#include <nlohmann/json.hpp>

#include "ir/base/type.h"

// The values of torch.export's schema. Each throws an Error, or one of the JSON library's, if it is
// malformed.

namespace braze::detail::torch {

using Json = nlohmann::json;

/// Which alternative a union holds, and its value.
struct Choice {
  explicit Choice(const Json& json) : name(checked(json).key()), value(json.begin().value()) {}

  const std::string& name;
  const Json& value;

 private:
  static Json::const_iterator checked(const Json& json);
};

/// Throws an Error unless `json` is an array.
const Json& array(const Json& json);
int64_t integer(const Json& json);
/// PyTorch's own number for a dtype, which is not the schema's.
int64_t dtype_code(const Json& json);
/// With Type::unknown_size for each symbolic size, and no strides.
Type tensor_type(const Json& meta);
/// The names of the tensors in an argument or a result.
std::vector<std::string> tensors_in(const Json& argument);

}  // namespace braze::detail::torch
