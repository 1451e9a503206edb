#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

/// The nodes of `block` and of the blocks inside it, in the order of the text.
std::vector<Node*> all_nodes(Block& block);

inline bool is_branch(const Node& node) { return node.kind == kinds::branch; }
inline bool is_loop(const Node& node) { return node.kind == kinds::loop; }

/// Whether a node without blocks calls an op, which constants, guards, the ends of blocks and the nodes that
/// build and unpack lists and tuples do not.
bool calls_op(const Node& node);

}  // namespace braze::detail
