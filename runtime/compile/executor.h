#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "fuser/lower/specialise.h"
#include "ir/base/locks.h"
#include "runtime/cache/plan_cache.h"
#include "runtime/exec/options.h"

namespace braze::detail {

class Split;
struct Destinations;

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

/// What all the pieces that run for one call share.
struct Call {
  Device& device;
  Report* report;
  Leaves leaves;                   ///< The outermost call's flattened arguments.
  bool has_steady_leaves = false;  ///< Whether they are copies, which no change to a list can move.
};

/// A graph that compiles itself when it is called, once for each kind of arguments. Any number of threads may
/// call at once.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const Graph> graph, const Options& options = {});
  /// A piece of a Split. With `single_op`, the graph is never taken apart, and its inputs may overlap.
  Executor(std::shared_ptr<const Graph> graph, const Options& options, Execution execution,
           bool single_op = false);
  ~Executor();

  const Graph& graph() const { return *graph_; }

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

  /// Runs as a piece of `call`.
  std::vector<Datum> run(const std::vector<Datum>& arguments, const Call& call) const;

 private:
  struct Gradients {
    const std::vector<int>& wrt;
    const std::vector<Datum>& cotangents;
  };
  /// What a route is wanted for. The leaves are those of the arguments, then any cotangents or destinations.
  struct Request {
    std::span<const Datum> arguments;
    Leaves leaves;
    const Gradients* gradients = nullptr;
    const Destinations* destinations = nullptr;
  };

  std::shared_ptr<const Route> route_for(const Request& request, const Call& call, CallMemory& memory) const;
  /// Null unless one plan can write to `outputs`. Fills `leaves` with what that plan takes.
  std::shared_ptr<const Route> route_into(std::span<const Datum> arguments, std::span<const Datum> outputs,
                                          const Call& call, LeafList& leaves, CallMemory& memory) const;
  Route make_route(const Request& request, const Call& call) const;
  /// Runs the plan for these arguments, after those for any questions that it asks first. If there is none
  /// that can run, it changes nothing and gives the route that says where to take the graph apart.
  std::shared_ptr<const Route> run_whole(const std::vector<Datum>& arguments, const Gradients* gradients,
                                         const Call& call, ResultsAndGradients& outcome) const;
  /// `step` is as in Route.
  const Split& split_at(const Node& node, const std::string& step) const;

  std::shared_ptr<const Graph> graph_;
  Options options_;
  Execution execution_;
  bool single_op_;
  /// A node that changes a list which is an input. The list may grow at every call, so no plan may see it,
  /// unless a gradient needs the graph in one piece.
  const Node* changes_list_ = nullptr;
  mutable PlanCache cache_;
  mutable Mutex planning_;
  mutable std::map<const Node*, std::unique_ptr<Split>> splits_;
};

}  // namespace braze::detail
