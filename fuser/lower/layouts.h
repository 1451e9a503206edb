#pragma once

#include "ir/graph/graph.h"

namespace braze::detail {

/// Prepares a lowered graph for printing. Strides in types are only hints to whoever reads the text, so
/// this states with `braze::laid_out` those that decide what a write reaches and which results share memory.
void state_layouts(Graph& graph);

}  // namespace braze::detail
