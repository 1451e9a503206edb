#include "autodiff/forward.h"

#include <algorithm>
#include <unordered_set>

#include "autodiff/reverse.h"
#include "ir/ops/builder/structure.h"

// The backward pass maps a cotangent u to J'u, which is linear in u. Its own backward pass, with respect to
// u, therefore maps a direction v to Jv, and never reads u.

namespace braze::detail {
namespace {

/// Removes the placeholders and the first backward pass, which is everything that was computed from them.
void remove_dependents(const std::vector<Node*>& candidates, const std::vector<Expr>& placeholders,
                       const std::vector<Expr>& kept) {
  std::unordered_set<const SsaValue*> dependent;
  for (const Expr& placeholder : placeholders) dependent.insert(placeholder.value());
  const auto is_dependent = [&](const SsaValue* value) { return dependent.contains(value); };
  std::vector<Node*> nodes;
  for (Node* node : candidates) {
    if (node->prim == Prim::none) continue;
    if (is_dependent(node->output()) || std::ranges::any_of(node->inputs(), is_dependent)) {
      dependent.insert(node->output());
      nodes.push_back(node);
    }
  }
  for (const Expr& tangent : kept)
    if (tangent && is_dependent(tangent.value()))
      fail_at(location_of(*tangent.value()),
              "there is no forward mode for a custom gradient that is not linear in its cotangent");
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) (*node)->destroy();
}

}  // namespace

std::vector<Expr> tangents(Builder& builder, const std::vector<Expr>& outputs, const std::vector<Expr>& wrt,
                           const std::vector<Expr>& directions, Node* first) {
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
  const std::vector<Expr> pulled = gradients(builder, moving, placeholders, wrt, first, NoGrad::ignore);
  const std::vector<Expr> pushed =
      gradients(builder, pulled, directions, placeholders, first, NoGrad::ignore);
  remove_dependents(builder.nodes_from(first), placeholders, pushed);

  // The second pass named its values after gradients of gradients, which would mislead.
  for (const Node* node : builder.nodes_from(first))
    if (node->prim != Prim::none && node->output()->id() >= first_new_id) {
      std::string& name = node->output()->name;
      if (name.starts_with("grad_grad_")) name.replace(0, 9, "tangent");
    }
  std::vector<Expr> results(outputs.size());
  for (size_t i = 0; i < positions.size(); ++i) results[positions[i]] = pushed[i];
  return results;
}

}  // namespace braze::detail
