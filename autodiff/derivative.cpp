#include "autodiff/derivative.h"

#include <algorithm>
#include <utility>

#include "autodiff/forward.h"
#include "autodiff/inner.h"
#include "autodiff/reverse.h"
#include "ir/graph/derivative_node.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

void expand_node(Graph& graph, Node& node, const Node& traced) {
  Builder builder(graph);
  builder.insert_before(&node);
  builder.location = node.location;
  const auto wrap = [&](std::span<SsaValue* const> values) {
    std::vector<Expr> tensors;
    for (SsaValue* value : values) tensors.push_back(value->type.is_tensor() ? builder.wrap(value) : Expr());
    return tensors;
  };
  const DerivativeInputs inputs(node);
  const Mode mode = node.kind == kinds::vjp ? Mode::reverse : Mode::forward;
  const std::vector<Expr> wrt = wrap(inputs.wrt), results = wrap(inputs.results), seeds = wrap(inputs.seeds);
  for (size_t i = 0; i < seeds.size(); ++i)
    if (const Expr like = (mode == Mode::reverse ? results : wrt)[i];
        seeds[i] && seeds[i].sizes() != like.sizes())
      fail_at(node.location, "{} {} is {}, but stands for {}",
              mode == Mode::reverse ? "cotangent" : "tangent", i, to_string(seeds[i].type()),
              to_string(like.type()));
  const std::vector<Expr> found =
      differentiate(builder, mode, results, wrt, seeds, wrt.empty() ? nullptr : wrt[0].value()->node());
  for (size_t i = 0; i < found.size(); ++i) {
    // One that is only returned keeps the layout that it comes in, which may save a copy.
    const auto is_return = [](const Use& use) { return use.user->kind == kinds::block_end; };
    const bool is_only_returned = std::ranges::all_of(traced.output(i)->uses(), is_return);
    builder.location = location_of(*found[i].value());
    const Expr own = is_only_returned ? clone(found[i]) : clone(found[i], node.output(i)->tensor().strides);
    node.output(i)->replace_all_uses_with(own.value());
  }
  node.destroy();
}

}  // namespace

std::vector<Expr> differentiate(Builder& builder, Mode mode, const std::vector<Expr>& results,
                                const std::vector<Expr>& wrt, const std::vector<Expr>& seeds, Node* first) {
  const int first_new = builder.graph().id_limit();
  const bool is_reverse = mode == Mode::reverse;
  std::vector<Expr> found = is_reverse ? gradients(builder, results, seeds, wrt, first)
                                       : tangents(builder, results, wrt, seeds, first);
  for (size_t i = 0; i < found.size(); ++i)
    if (!found[i]) found[i] = zeros_like((is_reverse ? wrt : results)[i]);
  // The derivative of a call counts as a call of its own.
  for (Node* node : builder.nodes_from(first))
    if (node->output()->id() >= first_new) node->location.call += first_new;
  return found;
}

void expand_derivatives(Graph& graph, const Graph& specialised) {
  if (graph.nodes().empty()) return;
  Node *next = &graph.nodes().front(), *unexpanded = next;
  for (const Node& traced : specialised.nodes()) {
    if (!is_derivative(traced)) continue;
    while (!is_derivative(*next)) next = next->next();
    expand_inner_gradients(graph, unexpanded, next);
    expand_node(graph, *std::exchange(next, next->next()), traced);
    unexpanded = next;
  }
  expand_inner_gradients(graph, unexpanded, &graph.end());
}

}  // namespace braze::detail
