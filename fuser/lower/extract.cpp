#include "fuser/lower/extract.h"

#include "ir/ops/builder/expr.h"

namespace braze::detail {
namespace {

constexpr size_t most_unbundled_nodes = 128, bundle_count = 8;

/// Other tensor constants have memory, which one part may write and another read.
bool is_copyable(const SsaValue* value) {
  const Node* node = value->node();
  return node && node->kind == kinds::constant &&
         (!node->attribute<HostTensor>("value") || was_python_number(*node));
}

class Extractor {
 public:
  explicit Extractor(const Graph& whole) : map_(whole), inner_(whole) {}

  void add(const Node& node) {
    provide_for(node);
    copy_node(node, *result_.graph, map_);
  }

  /// Adds a node that calls `part`.
  void add(Extract part, const Location& location) {
    for (const SsaValue* input : part.inputs) provide(input);
    Node* call = result_.graph->insert(kinds::group);
    call->location = location;
    for (const SsaValue* input : part.inputs) call->add_input(map_[input]);
    for (const SsaValue* output : part.outputs) {
      map_[output] = call->add_output(output->type);
      map_[output]->name = output->name;
    }
    call->set_attribute("Subgraph", std::shared_ptr<const Graph>(std::move(part.graph)));
  }

  Extract finish(std::vector<const SsaValue*> outputs) && {
    for (const SsaValue* output : outputs) {
      provide(output);
      result_.graph->add_output(map_[output]);
    }
    result_.outputs = std::move(outputs);
    return std::move(result_);
  }

 private:
  void provide(const SsaValue* value) {
    if (map_[value] || inner_[value]) return;
    if (is_copyable(value)) {
      copy_node(*value->node(), *result_.graph, map_);
    } else {
      map_[value] = copy_input(*value, *result_.graph);
      result_.inputs.push_back(value);
    }
  }

  void provide_for(const Node& node) {
    for (const SsaValue* input : node.inputs()) provide(input);
    for (const auto& block : node.blocks()) {
      for (const SsaValue* input : block->inputs()) inner_[input] = true;
      for (const Node& nested : block->nodes()) {
        provide_for(nested);
        for (const SsaValue* output : nested.outputs()) inner_[output] = true;
      }
      provide_for(block->end());
    }
  }

  Extract result_{std::make_unique<Graph>()};
  ValueMap map_;
  ValueTable<bool> inner_;  ///< Defined in a block of one of the nodes.
};

}  // namespace

Extract extract(const Graph& whole, const std::vector<const Node*>& nodes,
                std::vector<const SsaValue*> outputs) {
  Extractor extractor(whole);
  for (const Node* node : nodes) extractor.add(*node);
  return std::move(extractor).finish(std::move(outputs));
}

Extract extract_bundled(const Graph& whole, const std::vector<const Node*>& nodes,
                        std::vector<const SsaValue*> outputs) {
  if (nodes.size() <= most_unbundled_nodes) return extract(whole, nodes, std::move(outputs));
  const auto start_of = [&](size_t bundle) { return nodes.begin() + nodes.size() * bundle / bundle_count; };

  // From the end, since a bundle returns what later ones take.
  ValueTable<bool> wanted(whole);
  for (const SsaValue* output : outputs) wanted[output] = !is_copyable(output);
  std::vector<Extract> bundles(bundle_count);
  for (size_t i = bundle_count; i-- > 0;) {
    const std::vector<const Node*> own(start_of(i), start_of(i + 1));
    std::vector<const SsaValue*> handed_on;
    for (const Node* node : own)
      for (const SsaValue* output : node->outputs())
        if (wanted[output]) handed_on.push_back(output);
    bundles[i] = extract(whole, own, std::move(handed_on));
    for (const SsaValue* input : bundles[i].inputs) wanted[input] = true;
  }

  Extractor extractor(whole);
  for (size_t i = 0; i < bundle_count; ++i) extractor.add(std::move(bundles[i]), (*start_of(i))->location);
  return std::move(extractor).finish(std::move(outputs));
}

Extract extract(const Block& block) {
  std::vector<const Node*> nodes;
  for (const Node& node : block.nodes()) nodes.push_back(&node);
  return extract(block.graph(), nodes, {block.outputs().begin(), block.outputs().end()});
}

}  // namespace braze::detail
