#pragma once

#include "fuser/group/fuse.h"

namespace braze::detail {

/// Moves sums down the columns of a matrix into an earlier row kernel that has their terms at hand, as the
/// gradient of a norm has those of its weight's and its bias's. That kernel then sums each band of rows (see
/// Nest::band_rows), and the step that had the sum adds up the bands, so the matrix is not read again and the
/// order of additions is fixed. Only a GPU's printer takes bands. Adds their memory to `graph`.
void sum_columns_in_row_kernels(Graph& graph, Fusion& fusion);

}  // namespace braze::detail
