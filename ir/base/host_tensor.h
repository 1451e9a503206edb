#pragma once

#include <cstddef>
#include <memory>

#include "ir/base/scalar.h"
#include "ir/base/type.h"

namespace braze::detail {

/// A contiguous tensor in host memory: a constant in a graph, or an entry of a file.
/// Copies share their bytes, which are not written once the tensor has been handed on.
class HostTensor {
 public:
  /// Filled with zeros. Throws an Error for impossible sizes.
  HostTensor(DType dtype, Shape sizes);
  /// A 0-dim tensor that holds `value.to(dtype)`.
  static HostTensor of(Scalar value, DType dtype);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& sizes() const { return type_.sizes; }
  std::byte* data() { return bytes_.get(); }
  const std::byte* data() const { return bytes_.get(); }

  /// By position in row-major order.
  Scalar get(int64_t position) const;
  void set(int64_t position, Scalar value);

  /// Same dtype, sizes and bytes.
  bool identical(const HostTensor& other) const;

 private:
  TensorType type_;
  std::shared_ptr<std::byte[]> bytes_;
};

}  // namespace braze::detail
