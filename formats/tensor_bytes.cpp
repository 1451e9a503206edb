#include "formats/tensor_bytes.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/base/error.h"

namespace braze::detail {

HostTensor tensor_from_bytes(DType dtype, const Shape& sizes, std::string_view bytes) {
  check_sizes(sizes);
  const TensorType type{dtype, sizes};
  if (type.bytes() != static_cast<int64_t>(bytes.size()))
    fail("{} needs {} bytes of data, but has {}", to_string(type), type.bytes(), bytes.size());
  HostTensor tensor(dtype, sizes);
  char* const data = reinterpret_cast<char*>(tensor.data());
  if (dtype == DType::boolean)
    std::transform(bytes.begin(), bytes.end(), data, [](char byte) { return byte != 0; });
  else
    std::copy(bytes.begin(), bytes.end(), data);
  return tensor;
}

HostTensor tensor_from_strided(const TensorType& layout, const char* first) {
  if (layout.is_contiguous())
    return tensor_from_bytes(layout.dtype, layout.sizes, {first, static_cast<size_t>(layout.bytes())});
  HostTensor tensor(layout.dtype, layout.sizes);
  const int size = size_of(layout.dtype);
  Shape index(layout.rank(), 0);
  for (int64_t from = 0, to = 0, count = layout.numel(); to < count; ++to) {
    std::memcpy(tensor.data() + to * size, first + from * size, size);
    if (layout.dtype == DType::boolean) tensor.data()[to] = std::byte{first[from] != 0};
    for (int64_t d = layout.rank() - 1; d >= 0; --d) {
      from += layout.strides[d];
      if (++index[d] < layout.sizes[d]) break;
      from -= std::exchange(index[d], 0) * layout.strides[d];
    }
  }
  return tensor;
}

bool is_shallow_json(std::string_view json, int max_depth) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size() && depth <= max_depth; ++i) {
    if (json[i] == '"') quoted = !quoted;
    if (quoted && json[i] == '\\') ++i;
    if (!quoted) depth += (json[i] == '[' || json[i] == '{') - (json[i] == ']' || json[i] == '}');
  }
  return depth <= max_depth;
}

std::string_view bytes_of(const HostTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.type().bytes())};
}

uint64_t read_little_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
    number = number << 8 | static_cast<uint8_t>(*byte);
  return number;
}

std::string little_endian(uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> 8 * i);
  return text;
}

}  // namespace braze::detail
