#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"
#include "runtime/exec/device.h"
#include "runtime/exec/options.h"

namespace braze::detail {

class Executor;

/// What one call did.
struct Report {
  int64_t kernels = 0;        ///< Launches of generated kernels.
  int64_t library_calls = 0;  ///< Matrix products.
  int64_t interpreted = 0;    ///< Tensor ops left to the reference evaluator.
  int64_t plans_made = 0;
  int64_t scratch_bytes = 0;  ///< The most memory that the intermediates of any one plan took.
  double compile_ms = 0;      ///< Planning, printing and compiling.
  double plan_ms = 0;         ///< The part of that which is planning.
  /// For each of flatten(arguments), whether the graph wrote to it.
  std::vector<bool> written;
  /// If set by the caller, is shown each straight-line piece of the graph before it is planned.
  std::function<void(const Graph&, const std::vector<Datum>&)> on_plan;
};

struct ResultsAndGradients {
  std::vector<Datum> results;
  std::vector<Datum> gradients;  ///< One for each of `wrt`; zeros where nothing depends on it.
};

/// A graph that compiles itself when it is called, once for each kind of arguments. Copies share their
/// plans, and any number of threads may call at once.
class Function {
 public:
  explicit Function(std::shared_ptr<const Graph> graph, const Options& options = {});

  const Graph& graph() const;

  /// One argument for each input, with every tensor on `device`; one result for each output. Writes and
  /// aliasing are those of eager PyTorch. On a GPU the call does not wait, unless control flow depends on
  /// data, and a fault is thrown by the first later call or download that finds it.
  std::vector<Datum> call(const std::vector<Datum>& arguments, Device& device = cpu_device(),
                          Report* report = nullptr) const;

  /// The same, but replaces the contents of `results` by the flattened results, and so can reuse its memory.
  void call_flat(std::span<const Datum> arguments, std::vector<Datum>& results, Device& device = cpu_device(),
                 Report* report = nullptr) const;

  /// Writes the flattened results to `outputs`: tensors of their dtypes and sizes, or None to drop one. They
  /// may have any strides and overlap the arguments, which are read first. Where two overlap, the later wins.
  void call_into(std::span<const Datum> arguments, std::span<const Datum> outputs,
                 Device& device = cpu_device(), Report* report = nullptr) const;

  /// Plans and compiles for arguments like these, and runs nothing. Returns false if part of the graph must
  /// wait for a call, because the host runs its control flow.
  bool compile(const std::vector<Datum>& arguments, Device& device = cpu_device(),
               Report* report = nullptr) const;
  /// The same for call_into.
  bool compile_into(const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                    Device& device) const;

  /// Forward and backward as one plan. `wrt` and `cotangents` are as for interpret_with_gradients.
  ResultsAndGradients call_with_gradients(const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                          const std::vector<Datum>& cotangents, Device& device = cpu_device(),
                                          Report* report = nullptr) const;

 private:
  std::shared_ptr<Executor> executor_;
};

}  // namespace braze::detail
