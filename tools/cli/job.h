#pragma once

#include <memory>
#include <vector>

#include "runtime/compile/executor.h"
#include "runtime/compile/explain.h"
#include "tools/cli/inputs.h"

namespace braze::detail::cli {

/// A graph with the arguments that the command line gives it.
struct Job {
  Job(const Settings& settings, Need need, Keys keys = Keys::dropped);

  /// The positions in flatten(arguments) that --wrt names, or those of the caller's floating tensors.
  std::vector<int> wrt() const;
  /// The positions among the flattened results that --of names; empty without it.
  std::vector<int> of() const;
  /// The types of the flattened results. Compiles nothing.
  std::vector<Type> result_types() const;
  /// A copy of the arguments, which a call may write to. A model's members that are on `device` are not
  /// copied, so that there is only one copy of the weights.
  std::vector<Datum> arguments_on(Device& device) const;
  /// A copy of all of them, on the CPU.
  std::vector<Datum> copied_arguments() const;
  /// How many of flatten(arguments) are the caller's; a model's members follow them.
  size_t own_leaves() const;
  /// How the graph would run on a GPU or a CPU; with --grad, forward and backward.
  std::vector<Explanation> plan(bool for_gpu) const;

  const Settings& settings;
  GraphFile file;
  std::shared_ptr<const Graph> graph;  ///< Taken from `file`.
  Inputs inputs;
  Arguments arguments;
};

/// Calls a job's graph as --device, --interpret, --threads and --grad say.
class Caller {
 public:
  /// With `interpret`, whatever the settings say.
  Caller(const Job& job, bool interpret);

  Device& device() const { return device_; }
  /// The tensors are on device(). There are gradients only with --grad.
  ResultsAndGradients call(const std::vector<Datum>& arguments, const std::vector<Datum>& cotangents,
                           Report* report = nullptr) const;
  /// Says so on standard error if the call that gave `report` did without a faster library.
  void announce_fallback(const Report& report) const;

 private:
  bool interpret_, grad_;
  Device& device_;
  Executor function_;
  std::vector<int> wrt_;
};

}  // namespace braze::detail::cli
