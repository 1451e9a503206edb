#include "ir/graph/walk.h"

namespace braze::detail {
namespace {

void collect(Block& block, std::vector<Node*>& nodes) {
  for (Node& node : block.nodes()) {
    nodes.push_back(&node);
    for (const auto& inner : node.blocks()) collect(*inner, nodes);
  }
}

}  // namespace

std::vector<Node*> all_nodes(Block& block) {
  std::vector<Node*> nodes;
  collect(block, nodes);
  return nodes;
}

bool is_branch(const Node& node) {
  if (node.kind != kinds::branch || node.blocks().size() != 2) return false;
  for (const auto& block : node.blocks())
    if (block->input_count() != 0 || block->outputs().size() != node.output_count()) return false;
  return true;
}

bool is_loop(const Node& node) {
  if (node.kind != kinds::loop || node.blocks().size() != 1) return false;
  const Block& body = *node.blocks()[0];
  const size_t carried = node.output_count();
  return node.inputs().size() == carried + 2 && body.input_count() == carried + 1 &&
         body.outputs().size() == carried + 1;
}

bool calls_op(const Node& node) {
  return node.kind != kinds::constant && node.kind != kinds::guard && node.kind != kinds::block_end &&
         node.kind != kinds::list_construct && node.kind != kinds::list_unpack &&
         node.kind != kinds::tuple_construct && node.kind != kinds::tuple_unpack;
}

}  // namespace braze::detail
