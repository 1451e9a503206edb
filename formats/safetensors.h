#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/tensor_file.h"

namespace braze::detail {

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
  /// The entries of dtypes that braze lacks, with those dtypes. Only using one is an error.
  std::map<std::string, std::string> unsupported;
};

/// Throws an Error that names the file `name` and the cause if `bytes` are malformed.
Safetensors parse_safetensors(std::string_view bytes, const std::string& name);

/// The file's bytes, which depend on nothing but the arguments. Every tensor is aligned to its dtype.
std::string encode_safetensors(const NamedTensors& tensors,
                               const std::map<std::string, std::string>& metadata = {});

}  // namespace braze::detail
