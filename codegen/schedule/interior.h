#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail {

/// The part of a stencil that is away from its edges: a box in which no mask that follows one axis changes.
struct Interior {
  std::vector<Range> box;  ///< For each axis.
  /// The kernel for the points of that box alone, without those masks and what only the edges need. Every
  /// instruction keeps its position; those that are not needed have become constants.
  Kernel kernel;
};

/// The interior of a pointwise kernel, if it has long rows and most of the points.
std::optional<Interior> interior_of(const Kernel& kernel);

}  // namespace braze::detail
