#pragma once

#include <optional>
#include <vector>

#include "ir/base/type.h"

namespace braze::detail {

/// The strides that eager PyTorch gives an einsum of two or more operands, which follow from the order in
/// which it contracts them. Each operand has a dimension for every label, of size 1 if it lacks the label,
/// and the first `rank` labels are the result's. `path` names the pairs to contract; without it they go from
/// left to right.
Shape einsum_strides(std::vector<TensorType> operands, int64_t rank, const std::optional<Shape>& path);

}  // namespace braze::detail
