#pragma once

#include <optional>
#include <string>

#include "ir/base/host_tensor.h"

namespace braze::detail {

/// An element is close if |got - want| <= relative * (|want| + 1). Integers, NaN and infinities must match.
struct Tolerance {
  std::optional<double> relative;  ///< By default, one that suits the dtype.
  /// Replaces the 1 by the expected tensor's largest magnitude, if that is greater: for sums that cancel.
  bool scaled = false;
};

struct Comparison {
  double largest_error = 0;  ///< In the units of Tolerance::relative.
  std::string complaint;     ///< Empty if the tensors are close; else how many differ, and the worst.
};

Comparison compare(const HostTensor& got, const HostTensor& want, const Tolerance& tolerance = {});

}  // namespace braze::detail
