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

/// The elements of a host tensor, in reverse order along the dimensions in `flipped`.
Elements read(const Tensor& tensor, const Shape& flipped = {});
/// Stores `elements` in a host tensor, cast as Scalar::to defines it.
void write(const Tensor& tensor, const Elements& elements);
/// A new host tensor that holds `elements`.
Tensor make_tensor(const TensorType& type, const Elements& elements);

}  // namespace braze::detail::reference
