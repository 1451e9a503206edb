#pragma once

#include <vector>

#include "codegen/schedule/machine.h"
#include "fuser/group/fuse.h"
#include "runtime/exec/layout.h"

namespace braze::detail {

/// Schedules each step of `fusion`, and places the intermediates in one block by lifetime. `alignments`
/// gives, for each input, the bytes that it is aligned to, up to 16.
Layout lay_out(const Graph& graph, const Fusion& fusion, const std::vector<int>& alignments,
               const Machine& machine);

}  // namespace braze::detail
