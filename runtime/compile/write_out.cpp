#include "runtime/compile/write_out.h"

#include "fuser/group/outline.h"
#include "fuser/lower/layouts.h"
#include "fuser/lower/simplify.h"
#include "ir/graph/derivative_node.h"
#include "ir/graph/guard.h"

namespace braze::detail {

std::unique_ptr<Graph> lower_through(Stage last, const Graph& graph, const std::vector<Datum>& arguments,
                                     const Options& options, Purpose purpose) {
  Program program = compile(graph, {arguments}, {options, last, purpose});
  Phase& phase = program.phases[0];
  if (last == Stage::fuse) phase.graph = outline_groups(*phase.graph, phase.fusion);
  for (auto node = phase.graph->nodes().begin(); node != phase.graph->nodes().end();)
    if (Node& old = *node++; old.kind == kinds::guard) old.destroy();
  remove_dead_primitives(*phase.graph);
  if (last != Stage::specialise) state_layouts(*phase.graph);
  add_guards(*phase.graph, program.interface.assumptions);
  return std::move(phase.graph);
}

std::unique_ptr<Graph> derivative_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                        DerivativeRequest derivative, const Options& options) {
  derivative.form = DerivativeRequest::Form::alone;
  Program program =
      compile(graph, {arguments}, {.options = options, .last = Stage::simplify, .derivative = &derivative});
  add_guards(*program.phases[0].graph, program.interface.assumptions);
  return std::move(program.phases[0].graph);
}

std::shared_ptr<const Graph> without_derivatives(std::shared_ptr<const Graph> graph,
                                                 const std::vector<Datum>& arguments,
                                                 const Options& options) {
  if (!has_derivative(*graph)) return graph;
  std::unique_ptr<Graph> lowered =
      lower_through(Stage::simplify, *graph, arguments, options, Purpose::write_out);
  for (size_t i = 0; i < graph->outputs().size(); ++i)
    if (SsaValue* output = lowered->outputs()[i]; output->node() && !graph->outputs()[i]->name.empty())
      output->name = graph->outputs()[i]->name;
  return lowered;
}

}  // namespace braze::detail
