#pragma once

#include <span>
#include <vector>

#include "runtime/compile/executor.h"
#include "runtime/exec/tensor.h"

// Copies between tensors of one device, by kernels.

namespace braze::detail {

void copy_elements(const Datum& to, const Datum& from, Device& device, Report* report = nullptr);

/// `from` as a new tensor of `type`, to whose sizes it broadcasts.
Tensor copy_as(const TensorType& type, const Tensor& from, Device& device, Report* report);

/// Copies finished results to the caller's tensors, which may overlap them and each other.
void copy_results(std::vector<Datum> results, std::span<const Datum> outputs, Device& device, Report* report);

}  // namespace braze::detail
