#pragma once

#include <memory>
#include <vector>

#include "runtime/compile/executor.h"

namespace braze::detail {

/// The second phase of a call, with what the first saved for it. It can run any number of times.
class BackwardCall {
 public:
  /// `outputs` are those of the first phase.
  BackwardCall(std::shared_ptr<const Executable> executable, std::span<const Datum> outputs, Device& device);

  /// Takes a cotangent for each flattened result, where None is zeros, and gives a gradient for each of
  /// `wrt`. Throws an Error if a saved argument or result has been written to since the first phase.
  std::vector<Datum> run(std::span<const Datum> cotangents, Report* report = nullptr) const;

 private:
  std::shared_ptr<const Executable> executable_;
  Device& device_;
  std::vector<Datum> saved_;
  std::vector<uint64_t> versions_;
};

}  // namespace braze::detail
