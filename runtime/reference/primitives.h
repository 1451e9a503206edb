#pragma once

#include <span>

#include "ir/graph/graph.h"
#include "runtime/exec/tensor.h"

namespace braze::detail::reference {

/// Runs one primitive on host tensors of its operands' dtypes and sizes, with any strides. A view shares
/// its operand's storage, unless it is a reshape that those strides do not allow. `number` is the argument
/// of Prim::number. A fault throws an Error located at the node.
Tensor run_primitive(const Node& node, std::span<const Tensor> operands, Scalar number);

}  // namespace braze::detail::reference
