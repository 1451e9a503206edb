#pragma once

#include <span>

#include "ir/graph/graph.h"
#include "runtime/reference/elements.h"

// The indexing primitives and the scan, on host tensors. Sums are made in double or int64, in row-major
// order. An index out of range throws an Error at the node.

namespace braze::detail::reference {

Elements gathered(const Node& node, std::span<const Tensor> operands);
Elements scattered(const Node& node, std::span<const Tensor> operands);
Elements running_sums(const Tensor& x, int64_t dim);

}  // namespace braze::detail::reference
