#include "autodiff/forward.h"

#include <algorithm>

#include "autodiff/reverse.h"
#include "ir/ops/builder/structure.h"

// The backward pass maps a cotangent u to J'u, which is linear in u. Its own backward pass, with respect to
// u, therefore maps a direction v to Jv, and never reads u.

namespace braze::detail {
namespace {

/// Removes the placeholders and the first backward pass, which is everything that was computed from them.
void remove_dependents(Graph& graph, const std::vector<Expr>& placeholders, const std::vector<Expr>& kept) {
  ValueTable<bool> dependent(graph);
  for (const Expr& placeholder : placeholders) dependent[placeholder.value()] = true;
  const auto is_dependent = [&](const SsaValue* value) { return dependent[value]; };
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    if (node.prim == Prim::none) continue;
    if (dependent[node.output()] || std::any_of(node.inputs().begin(), node.inputs().end(), is_dependent)) {
      dependent[node.output()] = true;
      nodes.push_back(&node);
    }
  }
  for (const Expr& tangent : kept)
    if (tangent && dependent[tangent.value()])
      fail_at(location_of(*tangent.value()),
              "there is no forward mode for a custom gradient that is not linear in its cotangent");
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) (*node)->destroy();
}

}  // namespace

std::vector<Expr> tangents(Builder& builder, const std::vector<Expr>& outputs, const std::vector<Expr>& wrt,
                           const std::vector<Expr>& directions) {
  if (directions.size() != wrt.size()) fail("got {} directions for {} inputs", directions.size(), wrt.size());
  const int first_new_id = builder.graph().id_limit();
  std::vector<size_t> positions;
  std::vector<Expr> moving, placeholders;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Expr output = outputs[i];
    if (!output.is_tensor() || !is_floating(output.dtype())) continue;
    positions.push_back(i);
    moving.push_back(output);
    placeholders.push_back(builder.primitive(Prim::clone, {zeros_like(output).value()},
                                             TensorType::contiguous(output.dtype(), output.sizes())));
  }
  const std::vector<Expr> pulled = gradients(builder, moving, placeholders, wrt);
  const std::vector<Expr> pushed = gradients(builder, pulled, directions, placeholders);
  remove_dependents(builder.graph(), placeholders, pushed);

  // The second pass named its values after gradients of gradients, which would mislead.
  for (const Node& node : builder.graph().nodes())
    if (node.prim != Prim::none && node.output()->id() >= first_new_id) {
      std::string& name = node.output()->name;
      if (name.starts_with("grad_grad_")) name.replace(0, 9, "tangent");
    }
  std::vector<Expr> results(outputs.size());
  for (size_t i = 0; i < positions.size(); ++i) results[positions[i]] = pushed[i];
  return results;
}

}  // namespace braze::detail
