#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <optional>

#include "ir/base/type.h"

// Reads the values and nodes of torch.export's schema. Each function throws an Error, or one of the JSON
// library's, if what it reads is malformed.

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
inline const std::string& text(const Json& json) { return json.get_ref<const std::string&>(); }
/// PyTorch's own number for a dtype, which is not the schema's.
int64_t dtype_code(const Json& json);
/// With Type::unknown_size for each symbolic size, and no strides.
Type tensor_type(const Json& meta);
/// The names of the tensors in an argument or a result.
std::vector<std::string> tensors_in(const Json& argument);

/// `model.py:21` for the innermost frame of the node's Python stack trace, or null.
std::shared_ptr<const std::string> origin_of(const Json& node);

/// The floating dtype that `graph` records for the node's first result, unless the node merely keeps that of
/// its operands, or makes float32 from no floats. Such a dtype may come from a setting of the exporting
/// process: the default dtype, or autocast.
std::optional<DType> chosen_dtype(const Json& graph, const Json& node);

/// The default dtype that `graph` was exported under, if some node shows it by making floats from no floats
/// without being told their dtype. It is float32 if they disagree.
std::optional<DType> revealed_default_dtype(const Json& graph);

}  // namespace braze::detail::torch
