#include "runtime/compile/results.h"

#include <utility>

#include "fuser/lower/simplify.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/structure.h"
#include "runtime/compile/dump.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail {
namespace {

/// The fuser takes every source of a write-back as read before any is written. A graph that is run in
/// order needs copies for that, where one input is written to another.
void copy_sources_first(Graph& graph) {
  Builder builder(graph);
  bool started = false;
  for (Node& node : graph.nodes()) {
    if (node.prim != Prim::copy) continue;
    if (!std::exchange(started, true)) {
      builder.insert_before(&node);
    } else if (!view_root(node.input(1))->node()) {
      node.set_input(1, clone(builder.wrap(node.input(1))).value());
    }
  }
}

}  // namespace

void forget_results(Functional& pure) {
  Graph& graph = *pure.graph;
  graph.take_outputs();
  while (pure.epilogue != &graph.end()) {
    Node* node = std::exchange(pure.epilogue, pure.epilogue->next());
    if (node->prim == Prim::copy) node->destroy();
  }
  pure.reattached.clear();
}

void add_own_output(Expr value) {
  value.builder().location = location_of(*value.value());
  const Expr own = value.is_tensor() ? clone(value) : value;
  own.value()->name = value.value()->node() ? value.value()->name : "";
  value.builder().graph().add_output(own.value());
}

void keep_only_answer(Functional& pure, const NeedsExecutor& question) {
  forget_results(pure);
  Builder builder(*pure.graph);
  add_own_output(builder.wrap(pure.values.at(0)));
  for (auto next = pure.graph->nodes().end(); next != pure.graph->nodes().begin();) {
    Node& node = *std::prev(next);
    // The assertions so far stay: the answer may only make sense if they hold.
    const bool is_assertion = is_required_check(node) && node.input(0) == node.input(1);
    if (node.output()->uses().empty() && !is_assertion)
      node.destroy();
    else if ((--next)->prim == Prim::random_key)
      throw NeedsExecutor(question);
  }
}

void make_standalone(Functional& pure, const Options* simplified_with) {
  Graph& graph = *pure.graph;
  // Both sides of each reattachment go through simplification as outputs, which keep their memory.
  const std::vector<SsaValue*>& outputs = graph.outputs();
  const size_t results = outputs.size();
  Builder before_epilogue(graph);
  before_epilogue.insert_before(pure.epilogue);
  for (const auto& [view, value] : pure.reattached) {
    graph.add_output(view);
    add_own_output(before_epilogue.wrap(value));
  }
  if (simplified_with) {
    simplify(graph, fold_pointwise, {.keep_gradient_marks = true, .keep_float = simplified_with->keep_float});
    dump("simplify", graph);
  }
  copy_sources_first(graph);

  // These writes change no element, only whose gradient the view has.
  Builder builder(graph);
  for (size_t i = results; i < outputs.size(); i += 2) {
    builder.location = location_of(*outputs[i + 1]);
    assign(builder.wrap(outputs[i]), builder.wrap(outputs[i + 1]));
  }
  graph.take_outputs(results);
}

}  // namespace braze::detail
