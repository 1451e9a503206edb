#include "fuser/group/outline.h"

#include <unordered_map>

#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// Copies values into one graph. Constants and views are copied wherever they are needed.
class Copier {
 public:
  explicit Copier(Graph& graph) : builder_(graph) {}

  void bind(const SsaValue* from, SsaValue* to) { map_[from] = to; }
  bool has(const SsaValue* value) const { return map_.contains(value); }

  SsaValue* copy(const Node& node) {
    std::vector<SsaValue*> inputs;
    for (const SsaValue* input : node.inputs()) {
      // A group neither loads nor computes the pieces of a cat that it never reads.
      const bool is_unread = node.prim == Prim::cat && input->type.is_tensor() && !has(input);
      inputs.push_back(is_unread ? full(builder_, input->tensor().sizes, 0, input->tensor().dtype).value()
                                 : get(input));
    }
    return map_[node.output()] = builder_.copy(node, inputs).value();
  }

  SsaValue* get(const SsaValue* value) {
    std::vector<const SsaValue*> chain;
    for (const SsaValue* link = value; !has(link); link = link->node()->input(0)) {
      if (!link->node()) bug("a group uses %{} without loading it", link->name);
      chain.push_back(link);
      if (!is_view(link->prim())) break;
    }
    for (auto link = chain.rbegin(); link != chain.rend(); ++link) copy(*(*link)->node());
    return map_.at(value);
  }

 private:
  Builder builder_;
  std::unordered_map<const SsaValue*, SsaValue*> map_;
};

/// Host arithmetic and random keys run once, ahead of every step.
bool runs_on_host(const Node& node) {
  return node.prim == Prim::random_key || (node.prim == Prim::none && node.kind != kinds::constant);
}

void outline(const Step& step, Graph& graph, Copier& outer) {
  auto subgraph = std::make_shared<Graph>();
  Copier inner(*subgraph);
  std::vector<SsaValue*> arguments;
  const auto pass = [&](const SsaValue* value) {
    if (inner.has(value)) return;
    arguments.push_back(outer.get(value));
    inner.bind(value, subgraph->add_input(value->type, value->name));
  };
  for (const SsaValue* value : step.loaded) pass(value);
  for (const Node* node : step.nodes) {
    if (node->prim == Prim::copy) pass(view_root(node->input(0)));
    if (node->prim == Prim::number) pass(node->input(0));
    if (node->prim == Prim::random_key)
      pass(node->output());
    else if (!inner.has(node->output()))
      inner.copy(*node);
  }
  Node* group = graph.insert(kinds::group);
  for (SsaValue* argument : arguments) group->add_input(argument);
  for (const SsaValue* value : step.stored) {
    subgraph->add_output(inner.get(value));
    SsaValue* result = group->add_output(value->type);
    result->name = value->name;
    outer.bind(value, result);
  }
  group->set_attribute("Subgraph", std::move(subgraph));
}

}  // namespace

std::unique_ptr<Graph> outline_groups(const Graph& graph, const Fusion& fusion) {
  auto result = std::make_unique<Graph>();
  Copier outer(*result);
  for (const SsaValue* input : graph.inputs()) outer.bind(input, copy_input(*input, *result));
  for (const Node& node : graph.nodes())
    if (runs_on_host(node)) outer.copy(node);
  for (const Step& step : fusion.steps) {
    if (step.product)
      outer.copy(*step.product);
    else
      outline(step, *result, outer);
  }
  for (const SsaValue* output : graph.outputs()) result->add_output(outer.get(output));
  return result;
}

}  // namespace braze::detail
