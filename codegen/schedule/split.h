#pragma once

#include <vector>

#include "codegen/schedule/exponentials.h"
#include "codegen/schedule/stages.h"

namespace braze::detail {

/// How many points of the first inner axis go in each chunk of a row or column kernel, for it to fill the
/// machine; all of them if it does so already.
int64_t chunk_length(const Kernel& kernel, const Machine& machine);

/// Adds two kernels, whose sums have a fixed order: the first reduces each chunk of `length` points and does
/// all that happens at inner points; the second reduces the chunks and does the rest.
/// `whole` must need a single sweep, but for `exponentials`.
void add_split(const Kernel& whole, int64_t length, const std::vector<ExponentialSum>& exponentials,
               Stages& stages);

}  // namespace braze::detail
