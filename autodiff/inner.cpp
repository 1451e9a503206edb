#include "autodiff/inner.h"

#include <algorithm>

#include "autodiff/derivative.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

/// Whether two gradients differ only in their input, and so can share one backward pass.
bool share_outputs(const Node& a, const Node& b) {
  return std::equal(a.inputs().begin() + 1, a.inputs().end(), b.inputs().begin() + 1, b.inputs().end());
}

void expand(Graph& graph, const std::vector<Node*>& nodes) {
  Builder builder(graph);
  builder.insert_before(nodes[0]);
  builder.location = nodes[0]->location;
  const std::vector<SsaValue*>& arguments = nodes[0]->inputs();
  std::vector<Expr> outputs, cotangents, inputs;
  for (size_t i = 1, count = arguments.size() / 2; i <= count; ++i) {
    const Expr output = builder.wrap(arguments[i]), given = builder.wrap(arguments[i + count]);
    outputs.push_back(output);
    cotangents.push_back(given.is_tensor() ? given : full(builder, output.sizes(), 1, output.dtype()));
  }
  for (const Node* node : nodes) inputs.push_back(builder.wrap(node->input(0)));
  const std::vector<Expr> found = differentiate(builder, Mode::reverse, outputs, inputs, cotangents);
  for (size_t i = 0; i < nodes.size(); ++i) {
    SsaValue* placeholder = nodes[i]->output();
    const Expr own = clone(found[i], placeholder->tensor().strides);
    placeholder->replace_all_uses_with(own.value());
  }
  for (Node* node : nodes) node->destroy();
}

}  // namespace

void expand_inner_gradients(Graph& graph, Node* first, const Node* end) {
  std::vector<std::vector<Node*>> passes;
  for (; first != end; first = first->next()) {
    Node& node = *first;
    if (node.kind != kinds::gradient) continue;
    if (passes.empty() || passes.back().back()->next() != &node || !share_outputs(*passes.back()[0], node) ||
        std::ranges::count(passes.back(), node.input(0)->node()))
      passes.emplace_back();
    passes.back().push_back(&node);
  }
  for (const std::vector<Node*>& nodes : passes) expand(graph, nodes);
}

}  // namespace braze::detail
