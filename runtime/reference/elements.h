#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "runtime/exec/tensor.h"

namespace braze::detail::reference {

using Reals = std::vector<double>;
using Integers = std::vector<int64_t>;
/// A tensor's elements in row-major order, each held exactly. Bools count as integers.
using Elements = std::variant<Reals, Integers>;

/// Calls `visit` with the offset of each element, in row-major order. Strides may be negative.
template <class Visit>
void for_each_offset(const Shape& sizes, const Shape& strides, int64_t offset, Visit visit) {
  const int64_t count = numel(sizes);
  if (count == 0) return;
  const int64_t length = sizes.empty() ? 1 : sizes.back();
  const int64_t step = sizes.empty() ? 0 : strides.back();
  Shape index(sizes.size());
  for (int64_t done = 0; done < count; done += length) {
    for (int64_t i = 0; i < length; ++i) visit(offset + i * step);
    for (int64_t dim = std::ssize(sizes) - 2; dim >= 0; --dim) {
      offset += strides[dim];
      if (++index[dim] < sizes[dim]) break;
      offset -= strides[dim] * sizes[dim];
      index[dim] = 0;
    }
  }
}

/// The elements of a host tensor, in reverse order along the dimensions in `flipped`.
Elements read(const Tensor& tensor, const Shape& flipped = {});
/// Stores `elements` in a host tensor, cast as Scalar::to defines it.
void write(const Tensor& tensor, const Elements& elements);
/// A new host tensor that holds `elements`.
Tensor make_tensor(const TensorType& type, const Elements& elements);

}  // namespace braze::detail::reference
