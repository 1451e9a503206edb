#pragma once

#include <optional>

#include "ir/ops/builder/convolution.h"

// What becomes of the convolutions in a simplified graph, before it is fused.

namespace braze::detail {

/// The blocks of channels that a library reads and writes.
struct Blocks {
  int64_t input, result;
};

/// The blocks in which a library runs a float32 convolution of these sizes, if it does.
using ChooseBlocks = std::optional<Blocks> (*)(const Shape& x, const Shape& weight,
                                               const ConvolutionShape& shape);

/// Leaves only convolutions that `library`, which may be null, runs. Halves are widened for it, and the rest
/// become gathers and products. Returns whether the graph changed, and so needs to be simplified again.
bool expand_convolutions(Graph& graph, ChooseBlocks library);

/// Gives the convolutions that remain their library form. Each takes in the per-channel arithmetic, residual
/// sum and relu that follow it: only those of its own surface op unless `across_ops`.
void call_convolution_library(Graph& graph, ChooseBlocks library, bool across_ops);

}  // namespace braze::detail
