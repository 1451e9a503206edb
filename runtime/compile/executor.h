#pragma once

#include <map>
#include <memory>
#include <vector>

#include "fuser/lower/specialise.h"
#include "ir/base/locks.h"
#include "runtime/cache/plan_cache.h"
#include "runtime/compile/function.h"

namespace braze::detail {

class Split;
struct Destinations;

/// What all the pieces that run for one call share.
struct Call {
  Device& device;
  Report* report;
  Leaves leaves;                   ///< The outermost call's flattened arguments.
  bool has_steady_leaves = false;  ///< Whether they are copies, which no change to a list can move.
};

/// Runs one graph: by a single plan where it can, or else by taking it apart at the first node that needs
/// the host (see Split).
class Executor {
 public:
  /// With `single_op`, the graph is never taken apart, and its inputs may overlap.
  Executor(std::shared_ptr<const Graph> graph, const Options& options, Execution execution = {},
           bool single_op = false);
  ~Executor();

  const Graph& graph() const { return *graph_; }

  std::vector<Datum> run(const std::vector<Datum>& arguments, const Call& call);
  ResultsAndGradients differentiate(const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                    const std::vector<Datum>& cotangents, const Call& call);

  /// The fast ways, for an outermost call that one plan can serve; any other returns false with nothing done.
  bool run_flat(std::span<const Datum> arguments, std::vector<Datum>& results, const Call& call,
                CallMemory& memory);
  bool run_into(std::span<const Datum> arguments, std::span<const Datum> outputs, const Call& call,
                CallMemory& memory);

  /// Each returns whether one plan can serve such a call.
  bool compile(const std::vector<Datum>& arguments, const Call& call);
  bool compile_into(std::span<const Datum> arguments, std::span<const Datum> outputs, const Call& call);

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

  std::shared_ptr<const Route> route_for(const Request& request, const Call& call, CallMemory& memory);
  /// Null unless one plan can write to `outputs`. Fills `leaves` with what that plan takes.
  std::shared_ptr<const Route> route_into(std::span<const Datum> arguments, std::span<const Datum> outputs,
                                          const Call& call, LeafList& leaves, CallMemory& memory);
  Route make_route(const Request& request, const Call& call) const;
  /// Runs the plan for these arguments, after those for any questions that it asks first. If there is none
  /// that can run, it changes nothing and gives the route that says where to take the graph apart.
  std::shared_ptr<const Route> run_whole(const std::vector<Datum>& arguments, const Gradients* gradients,
                                         const Call& call, ResultsAndGradients& outcome);
  /// `step` is as in Route.
  const Split& split_at(const Node& node, const std::string& step);

  std::shared_ptr<const Graph> graph_;
  Options options_;
  Execution execution_;
  bool single_op_;
  /// A node that changes a list which is an input. The list may grow at every call, so no plan may see it,
  /// unless a gradient needs the graph in one piece.
  const Node* changes_list_ = nullptr;
  PlanCache cache_;
  Mutex planning_;
  std::map<const Node*, std::unique_ptr<Split>> splits_;
};

}  // namespace braze::detail
