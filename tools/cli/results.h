#pragma once

#include <braze/tensor.h>

#include <optional>
#include <string>
#include <vector>

namespace braze::cli {

struct Result {
  std::string name;
  Tensor tensor;
  std::string key = {};  ///< Under which a dict held it.
};

using Results = std::vector<Result>;

/// A line for each result: its type, and its elements or, if there are many, their range and mean.
std::string summary(const Results& results);

/// Throws an Error that names `source` unless each of `wanted` is among `results`, with the same dtype and
/// sizes and with |got - want| <= tolerance * (|want| + 1). The default tolerance suits the dtype; integers,
/// NaN and infinities must match exactly. Returns the largest such error.
double compare(const Results& results, const Results& wanted, std::optional<double> tolerance,
               const std::string& source);

}  // namespace braze::cli
