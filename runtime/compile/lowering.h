#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "codegen/schedule/machine.h"
#include "fuser/group/fuse.h"
#include "fuser/lower/functionalise.h"
#include "fuser/lower/specialise.h"
#include "ir/ops/builder/expr.h"
#include "runtime/exec/options.h"

namespace braze::detail {

/// Prints a stage's graph to standard error if the environment variable BRAZE_DUMP is set.
void dump(std::string_view stage, const Graph& graph);
bool is_dumping();

/// A graph on its way from surface ops to fused groups, for one kind of arguments.
class Lowering {
 public:
  /// Specialises, decomposes and functionalises. What needs the executor throws NeedsExecutor if the purpose
  /// is to run, and is an Error otherwise. A question is left with only what computes its answer.
  Lowering(const Graph& graph, const std::vector<Datum>& arguments, Purpose purpose,
           const Execution* execution = nullptr);

  const Specialised& specialised() const { return specialised_; }
  const Graph& decomposed() const { return *decomposed_; }
  Graph& graph() const { return *functional_.graph; }
  std::unique_ptr<Graph> release() { return std::move(functional_.graph); }
  const std::vector<int>& written() const { return functional_.written; }

  /// The results as pure values.
  std::vector<Expr> results();
  /// The positions of the results that are floating tensors.
  std::vector<int> floating_results() const;
  /// The inputs at these positions, which must be floating tensors.
  std::vector<Expr> inputs(const std::vector<int>& wrt);
  Builder& builder() { return builder_; }

  /// Drops the outputs and the write-backs.
  void forget_results();
  /// Adds an output with memory of its own, shaped as `like`. An absent value is zeros.
  void add_output(Expr value, Expr like);
  /// Adds an output for the gradient of each of `wrt`. `cotangents` has an entry for each result.
  void add_gradients(const std::vector<int>& wrt, const std::vector<Expr>& cotangents);
  /// The same with cotangents as Executor::call_with_gradients takes them. Each becomes an input.
  void add_gradients(const std::vector<int>& wrt, const std::vector<Datum>& cotangents);
  /// An input `grad_outN` for each result N in `of`, as cotangents for add_gradients.
  std::vector<Expr> add_cotangent_inputs(const std::vector<int>& of);

  void simplify(const Options& options, bool keep_gradient_marks = false);
  /// Makes the graph one that can be run in order and differentiated, and simplifies it if given options.
  /// It is then no longer fit to be fused without being lowered again.
  void make_standalone(const std::optional<Options>& simplified_with);
  Fusion fuse(const Options& options, const Machine& machine = cpu_machine, bool inputs_may_overlap = false);

  /// Gives each computed tensor a name of its own, so that reports and printed graphs agree.
  void name_values();

  /// Adds to a graph that has this one's inputs, first, the guards for all that lowering relied on.
  void add_guards(Graph& graph, const std::vector<Datum>& arguments) const;

 private:
  void keep_only_answer();

  Specialised specialised_;
  /// Freed last: the holes that it would leave scatter what later stages allocate, which slows large graphs.
  std::unique_ptr<Graph> decomposed_;
  Functional functional_;
  Builder builder_;
  bool allows_gradients_;
};

}  // namespace braze::detail
