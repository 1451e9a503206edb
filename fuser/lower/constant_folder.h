#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/graph/graph.h"

namespace braze::detail {

/// Evaluates a pointwise primitive on one element of each operand, or declines to.
using ConstantFolder = std::function<std::optional<Scalar>(const Node&, std::span<const Scalar>)>;

}  // namespace braze::detail
