#pragma once

// Each schedule makes its choices from a kernel with its numbers, and prints from the key.

#include "codegen/cuda/printer.h"

namespace braze::detail::cuda {

/// Threads in a block, where nothing calls for another number.
inline constexpr int block_threads = 128;

Choices choose_pointwise(const Kernel& kernel);
Source print_pointwise(const Key& key);

/// Whether any access of a tiled kernel goes through shared memory. Its structure decides that.
bool has_tiles(const Kernel& kernel);
Choices choose_tiled(const Kernel& kernel);
Source print_tiled(const Key& key);

/// The row and the column schedule.
Choices choose_reduction(const Kernel& kernel);
Source print_reduction(const Key& key);

Choices choose_scan(const Kernel& kernel);
Source print_scan(const Key& key);

}  // namespace braze::detail::cuda
