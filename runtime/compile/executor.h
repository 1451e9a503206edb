#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "ir/base/locks.h"
#include "runtime/cache/plan_cache.h"
#include "runtime/compile/compile.h"

namespace braze::detail {

class BackwardCall;
class HandedFacts;
class Split;

/// What one call did.
struct Report : CallCounts {
  /// Adds one run of `plan`.
  void count(const Plan& plan);

  /// For each of flatten(arguments), whether the graph wrote to it.
  std::vector<bool> written;
  /// If set by the caller, is shown what compile() was given for each program that the call made.
  std::function<void(const Graph&, const Signature&, const Request&)> on_compile;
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
  HandedFacts* facts = nullptr;    ///< Once a graph in which gradients matter has been taken apart.
};

/// A graph that compiles itself when it is called, once for each kind of arguments. It runs as a single plan
/// where it can, or else is taken apart at the first node that needs the host (see Split). Any number of
/// threads may call at once.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const Graph> graph, const Options& options = {});
  /// A piece of a Split. With `single_op`, the graph is never taken apart, and its inputs may overlap.
  Executor(std::shared_ptr<const Graph> graph, const Options& options, Execution execution,
           bool single_op = false);
  ~Executor();

  const Graph& graph() const { return *graph_; }
  const std::shared_ptr<const Graph>& shared_graph() const { return graph_; }
  /// What compile() is asked for by a plain call.
  Request request() const {
    return {.options = options_, .execution = &execution_, .inputs_may_overlap = single_op_};
  }

  /// One argument for each input, with every tensor on `device`; one result for each output. Writes and
  /// aliasing are those of eager PyTorch. On a GPU the call does not wait, unless control flow depends on
  /// data, and a fault is thrown by the first later call or download that finds it.
  std::vector<Datum> call(const std::vector<Datum>& arguments, Device& device = cpu_device(),
                          Report* report = nullptr) const;

  /// A call that replaces the contents of `results` by the flattened results, and so can reuse its memory.
  void call_flat(std::span<const Datum> arguments, std::vector<Datum>& results, Device& device = cpu_device(),
                 Report* report = nullptr) const;

  /// Writes the flattened results to `outputs`: tensors of their dtypes and sizes, or None to drop one. They
  /// may have any strides and overlap the arguments, which are read first. Where two overlap, the later wins.
  void call_into(std::span<const Datum> arguments, std::span<const Datum> outputs,
                 Device& device = cpu_device(), Report* report = nullptr) const;

  /// Forward and backward as one plan. `wrt` and `cotangents` are as for interpret_with_gradients.
  ResultsAndGradients call_with_gradients(const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                          const std::vector<Datum>& cotangents, Device& device = cpu_device(),
                                          Report* report = nullptr) const;

  /// Fills `results`, and gives the call that computes the gradients once their cotangents are known.
  BackwardCall call_forward(const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                            std::vector<Datum>& results, Device& device = cpu_device(),
                            Report* report = nullptr) const;

  /// Plans and compiles for arguments like these, and runs nothing. Returns false if part of the graph must
  /// wait for a call, because the host runs its control flow.
  bool compile(const std::vector<Datum>& arguments, Device& device = cpu_device(),
               Report* report = nullptr) const;
  /// Plans and compiles what call_into would. Returns false unless one plan writes to `outputs`.
  bool compile_into(const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                    Device& device) const;

  /// Runs as a piece of `call`.
  std::vector<Datum> run(const std::vector<Datum>& arguments, const Call& call) const;

 private:
  /// A call to find a program for. The leaves are those of the arguments, then any cotangents or
  /// destinations.
  struct Lookup {
    std::span<const Datum> arguments;
    Leaves leaves;
    const DerivativeRequest* derivative = nullptr;
    const std::vector<Datum>* cotangents = nullptr;
    const Destinations* destinations = nullptr;
    std::string facts = {};  ///< Of each leaf, if the call has any.
  };
  using Found = std::shared_ptr<const Executable>;

  Found find(const Lookup& lookup, const Call& call, CallMemory& memory) const;
  /// Null unless one plan can write to `outputs`. Fills `leaves` with what that plan takes.
  Found find_into(std::span<const Datum> arguments, std::span<const Datum> outputs, const Call& call,
                  LeafList& leaves, CallMemory& memory) const;
  Executable build(const Lookup& lookup, const Call& call) const;
  /// Runs the plan for `lookup`, whose leaves it fills in, after those for any questions that it asks first,
  /// and gives its outputs. It gives none, and changes nothing, if `found` says to take the graph apart.
  std::optional<std::vector<Datum>> run_whole(Lookup lookup, const Call& call, Found& found) const;
  /// As run_whole, for a derivative, for which the graph cannot be taken apart.
  std::vector<Datum> run_derivative(const Lookup& lookup, Device& device, Report* report, Found& found) const;
  /// `step` is as in Executable.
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
