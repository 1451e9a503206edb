#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/base/host_tensor.h"

// What the tensor file formats share.

namespace braze::detail {

/// A tensor that holds a copy of `bytes`, with every true bool made 1. Throws an Error, before it
/// allocates, if the sizes are impossible or need another number of bytes.
HostTensor tensor_from_bytes(DType dtype, const Shape& sizes, std::string_view bytes);
/// A contiguous copy of the elements that lie at the strides of `layout` from `first`.
HostTensor tensor_from_strided(const TensorType& layout, const char* first);
std::string_view bytes_of(const HostTensor& tensor);

/// Whether brackets nest at most `max_depth` deep. The JSON library would spend memory on each level.
bool is_shallow_json(std::string_view json, int max_depth = 16);

/// `bytes`, of which there are at most eight, as a little-endian number.
uint64_t read_little_endian(std::string_view bytes);
std::string little_endian(uint64_t number, int bytes);

}  // namespace braze::detail
