#pragma once

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/toolkit.h"
#include "runtime/exec/device.h"

namespace braze::detail::cuda {

/// Where a product is queued, and the workspaces that cuBLAS may use there. Without one of ours it would
/// allocate its own, by memory nodes in a captured graph.
struct ProductQueue {
  Gpu& gpu;
  Stream stream;
  std::unique_ptr<Block>& workspace;           ///< The stream's. Filled from the pool if it is empty.
  std::unique_ptr<Block>* captured_workspace;  ///< In a capture, the graph's, which takes over the stream's.
};

/// The GPU's context must be current. Opens cuBLAS on first use, or throws an Error that says how to get it.
void multiply(const ProductQueue& queue, const Product& product, const void* a, const void* b, void* c);

Component cublas_component(Toolkit newest);

}  // namespace braze::detail::cuda
