#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/base/host_tensor.h"

namespace braze::detail {

bool is_npy(std::string_view bytes);

/// Reads NumPy's format, versions 1 to 3, in either byte order and in C or Fortran order.
/// Throws an Error that names the file `name` and the cause if `bytes` are malformed.
HostTensor parse_npy(std::string_view bytes, const std::string& name);
/// The file's dtype as NumPy spells it, if braze lacks it. Throws as parse_npy does.
std::optional<std::string> foreign_npy_dtype(std::string_view bytes, const std::string& name);

/// Version 1, little-endian, in C order. Throws an Error for bfloat16, which NumPy lacks.
std::string encode_npy(const HostTensor& tensor);

}  // namespace braze::detail
