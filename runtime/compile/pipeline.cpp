#include "runtime/compile/pipeline.h"

#include <algorithm>

#include "autodiff/forward.h"
#include "fuser/group/outline.h"
#include "fuser/lower/layouts.h"
#include "fuser/lower/simplify.h"
#include "runtime/compile/lowering.h"

namespace braze::detail {
namespace {

constexpr StageName stage_names[] = {
    {Stage::specialise, "specialise",
     "fold size arithmetic, known branches and short loops; type every value"},
    {Stage::decompose, "decompose", "specialise, then rewrite every op in primitives"},
    {Stage::functionalise, "functionalise", "decompose, then turn writes into values and final write-backs"},
    {Stage::simplify, "simplify",
     "functionalise, then merge equal values, fold constants and drop dead code"},
    {Stage::fuse, "fuse", "simplify, then group primitives into kernels"},
};

std::vector<int> chosen_results(const Lowering& lowering, const std::vector<int>& of) {
  std::vector<int> floating = lowering.floating_results();
  for (const int position : of) {
    if (!std::binary_search(floating.begin(), floating.end(), position))
      fail("out{} is not a floating tensor that the graph returns", position);
    if (std::count(of.begin(), of.end(), position) > 1) fail("out{} is named twice", position);
  }
  return of.empty() ? floating : of;
}

std::unique_ptr<Graph> finished(Lowering& lowering, const std::vector<Datum>& arguments,
                                const Options& options) {
  lowering.simplify(options, /*keep_gradient_marks=*/true);
  lowering.add_guards(lowering.graph(), arguments);
  return lowering.release();
}

}  // namespace

std::span<const StageName> stages() { return stage_names; }

std::unique_ptr<Graph> lower_through(Stage last, const Graph& graph, const std::vector<Datum>& arguments,
                                     const Options& options) {
  Lowering lowering(graph, arguments, Purpose::run);
  std::unique_ptr<Graph> result;
  if (last == Stage::specialise) {
    result = copy_graph(*lowering.specialised().graph);
  } else if (last == Stage::decompose) {
    result = copy_graph(lowering.decomposed());
  } else if (last == Stage::fuse) {
    lowering.simplify(options);
    result = outline_groups(lowering.graph(), lowering.fuse(options));
  } else {
    lowering.make_standalone(last == Stage::simplify ? std::optional(options) : std::nullopt);
    result = lowering.release();
  }
  remove_dead_primitives(*result);
  if (last != Stage::specialise) state_layouts(*result);
  lowering.add_guards(*result, arguments);
  return result;
}

std::unique_ptr<Graph> backward_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                      const std::vector<int>& wrt, const std::vector<int>& of,
                                      const Options& options) {
  Lowering lowering(graph, arguments, Purpose::differentiate);
  lowering.forget_results();
  lowering.add_gradients(wrt, lowering.add_cotangent_inputs(chosen_results(lowering, of)));
  return finished(lowering, arguments, options);
}

std::unique_ptr<Graph> tangent_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                     const std::vector<int>& wrt, const std::vector<int>& of,
                                     const Options& options) {
  Lowering lowering(graph, arguments, Purpose::differentiate);
  lowering.forget_results();
  const std::vector<Expr> inputs = lowering.inputs(wrt), results = lowering.results();
  std::vector<Expr> directions, chosen;
  for (const Expr& input : inputs)
    directions.push_back(lowering.builder().input(TensorType::contiguous(input.dtype(), input.sizes()),
                                                  "tangent_" + argument_name(*input.value())));
  for (const int position : chosen_results(lowering, of)) chosen.push_back(results[position]);
  const std::vector<Expr> found = tangents(lowering.builder(), chosen, inputs, directions);
  for (size_t i = 0; i < found.size(); ++i) lowering.add_output(found[i], chosen[i]);
  return finished(lowering, arguments, options);
}

}  // namespace braze::detail
