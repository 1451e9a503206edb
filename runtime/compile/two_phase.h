#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/compile/executor.h"

namespace braze::detail {

/// Forward and backward as separate calls, for arguments of the dtypes and sizes that it was made for.
/// What passes between them is chosen by a minimum cut over bytes.
class TwoPhase {
 public:
  struct Saved {
    std::string name;
    Type type;
    Location location;
    bool is_input;
  };

  struct Forward {
    std::vector<Datum> results;  ///< Flattened.
    /// For backward(). Some are arguments or results themselves, which must not be changed until then.
    std::vector<Datum> saved;
  };

  /// `wrt` are positions in flatten(arguments). Throws an Error if the graph writes to an argument.
  TwoPhase(const Graph& graph, const std::vector<Datum>& arguments, const std::vector<int>& wrt,
           const Options& options = {});

  const std::vector<Saved>& saved() const;

  Forward forward(const std::vector<Datum>& arguments, Device& device = cpu_device(),
                  Report* report = nullptr) const;
  /// Takes one cotangent for each floating result, and gives one gradient for each of `wrt`.
  std::vector<Datum> backward(const std::vector<Datum>& saved, const std::vector<Datum>& cotangents,
                              Device& device = cpu_device(), Report* report = nullptr) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace braze::detail
