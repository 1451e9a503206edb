#include "ir/base/host_tensor.h"

#include <cstring>
#include <new>

#include "ir/base/error.h"

namespace braze::detail {

HostTensor::HostTensor(DType dtype, Shape sizes) {
  check_sizes(sizes);
  type_ = TensorType::contiguous(dtype, std::move(sizes));
  bytes_.reset(new (std::nothrow) std::byte[type_.bytes()]());
  if (!bytes_) fail("out of memory for the {} bytes of a {}", type_.bytes(), to_string(type_));
}

HostTensor HostTensor::of(Scalar value, DType dtype) {
  HostTensor tensor(dtype, {});
  tensor.set(0, value);
  return tensor;
}

Scalar HostTensor::get(int64_t position) const {
  return Scalar::load(dtype(), data() + position * size_of(dtype()));
}

void HostTensor::set(int64_t position, Scalar value) {
  value.store(dtype(), data() + position * size_of(dtype()));
}

bool HostTensor::identical(const HostTensor& other) const {
  return type_ == other.type_ && std::memcmp(data(), other.data(), type_.bytes()) == 0;
}

}  // namespace braze::detail
