#pragma once

// The interior of a stencil is the part that is away from its edges: a box in which no mask that follows one
// axis changes.

#include <optional>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail {

/// For each instruction, its value if it is a `within` that has one value in all of the interior.
using SteadyMasks = std::vector<std::optional<bool>>;

/// Empty unless the kernel is pointwise, and has an interior with long rows and most of the points.
SteadyMasks steady_masks(const Kernel& kernel);
/// The points of the interior along `axis`.
Range interior_range(const Kernel& kernel, size_t axis);

/// The kernel for the points of the interior alone, without the steady masks and what only the edges need.
/// Every instruction keeps its position; those that are not needed have become constants.
Kernel interior_of(Kernel kernel, const SteadyMasks& masks);

}  // namespace braze::detail
