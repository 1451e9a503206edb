#pragma once

#include <memory>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

/// Part of a graph, as a graph of its own.
struct Extract {
  std::unique_ptr<Graph> graph;
  std::vector<const SsaValue*>
      inputs;  ///< For each of its inputs, the value of the whole graph that it takes.
  std::vector<const SsaValue*> outputs;  ///< The values of the whole graph that it gives.
};

/// Takes `nodes`, which follow each other in one block. What they use and do not define becomes an input,
/// except for constants, which are copied.
Extract extract(const Graph& whole, const std::vector<const Node*>& nodes,
                std::vector<const SsaValue*> outputs);

/// As extract(), but a long run of nodes goes into subgraphs, which later extracts share instead of copying.
/// So taking a graph apart at one node after another costs time and memory in proportion to its length.
Extract extract_bundled(const Graph& whole, const std::vector<const Node*>& nodes,
                        std::vector<const SsaValue*> outputs);

/// Takes all of a nested block.
Extract extract(const Block& block);

}  // namespace braze::detail
