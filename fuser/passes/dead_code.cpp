#include "fuser/passes/dead_code.h"

#include <unordered_set>

#include "fuser/lower/symbol.h"
#include "ir/graph/walk.h"
#include "ir/ops/alias_analysis.h"

namespace braze::detail {
namespace {

/// Copies the block that is taken in front of each outermost If whose condition is a constant. `map` then
/// leads from the outputs of those, which are added to `decided`, to the copies.
void copy_taken_blocks(Block& block, ValueMap& map, std::vector<Node*>& decided) {
  for (Node& node : block.nodes()) {
    const std::optional<Datum> condition = is_branch(node) ? constant_of(map[node.input(0)]) : std::nullopt;
    if (!condition || !condition->is_number()) {
      for (const auto& inner : node.blocks()) copy_taken_blocks(*inner, map, decided);
      continue;
    }
    const Block& taken = *node.blocks()[condition->number().to_bool() ? 0 : 1];
    for (const Node& inner : taken.nodes()) copy_node(inner, block, map, &node);
    for (size_t i = 0; i < node.output_count(); ++i) map[node.output(i)] = map[taken.outputs()[i]];
    decided.push_back(&node);
  }
}

/// Removes one level of such Ifs, and returns whether there was one.
bool remove_decided_branches(Graph& graph) {
  ValueMap map(graph);
  for (const Node* node : all_nodes(graph)) {
    for (SsaValue* input : node->inputs()) map[input] = input;
    for (const auto& block : node->blocks())
      for (SsaValue* output : block->outputs()) map[output] = output;
  }
  std::vector<Node*> decided;
  copy_taken_blocks(graph, map, decided);
  for (Node* branch : decided) {
    for (SsaValue* output : branch->outputs()) output->replace_all_uses_with(map[output]);
    branch->destroy();
  }
  return !decided.empty();
}

std::unordered_set<const Node*> live_nodes(const Graph& graph, const std::vector<Node*>& nodes) {
  const AliasAnalysis aliases(graph);
  std::unordered_set<const Node*> live;
  std::vector<const Node*> pending;
  std::vector<bool> live_regions(aliases.region_limit());

  const auto keep = [&](const Node* node) {
    if (node && live.insert(node).second) pending.push_back(node);
  };
  const auto keep_writers = [&](int region) {
    if (live_regions[region]) return;
    live_regions[region] = true;
    for (const Node* writer : aliases.writers(region)) keep(writer);
  };

  keep(&graph.end());
  for (const Node* node : nodes)
    if (aliases.has_side_effects(*node)) keep(node);
  for (int region = 0; region < aliases.region_limit(); ++region)
    if (aliases.is_shared(region)) keep_writers(region);

  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    keep(node.block()->owner());
    for (const auto& block : node.blocks()) keep(&block->end());
    for (const SsaValue* input : node.inputs()) {
      keep(input->node());
      for (int region : aliases.regions(input)) keep_writers(region);
    }
  }
  return live;
}

}  // namespace

bool remove_dead_nodes(Graph& graph) {
  bool had_dead_branches = false;
  while (remove_decided_branches(graph)) had_dead_branches = true;

  const std::vector<Node*> nodes = all_nodes(graph);
  const std::unordered_set<const Node*> live = live_nodes(graph, nodes);

  // Nodes inside a dead If or Loop go with it.
  std::vector<Node*> dead;
  for (Node* node : nodes) {
    const Node* owner = node->block()->owner();
    if (!live.contains(node) && (!owner || live.contains(owner))) dead.push_back(node);
  }
  for (auto node = dead.rbegin(); node != dead.rend(); ++node) (*node)->destroy();
  return had_dead_branches || !dead.empty();
}

}  // namespace braze::detail
