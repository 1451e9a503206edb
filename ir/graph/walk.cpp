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

bool calls_op(const Node& node) {
  return node.kind != kinds::constant && node.kind != kinds::guard && node.kind != kinds::block_end &&
         node.kind != kinds::list_construct && node.kind != kinds::list_unpack &&
         node.kind != kinds::tuple_construct && node.kind != kinds::tuple_unpack;
}

}  // namespace braze::detail
