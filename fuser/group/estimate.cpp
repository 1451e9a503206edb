#include "fuser/group/estimate.h"

#include <algorithm>

#include "fuser/group/group.h"
#include "fuser/group/prepare.h"
#include "ir/ops/builder/indexing.h"

namespace braze::detail {
namespace {

constexpr int highest_cost = 1 << 20;

void add_leaf(Estimate& estimate, const SsaValue* value) {
  if (estimate.leaves > Estimate::most_leaves) return;
  const auto end = estimate.leaf.begin() + estimate.leaves;
  if (std::find(estimate.leaf.begin(), end, value) != end) return;
  if (estimate.leaves < Estimate::most_leaves) *end = value;
  ++estimate.leaves;
}

bool is_leaf(const SsaValue* value) {
  return !traits(value->prim()).is_local() || (value->prim() == Prim::literal && !is_source(value));
}

}  // namespace

int64_t Estimate::bytes_read(int64_t elements) const {
  int64_t bytes = 0;
  for (size_t i = 0; i < std::min(leaves, most_leaves); ++i)
    bytes += std::min(leaf[i]->tensor().numel(), elements) * size_of(leaf[i]->tensor().dtype);
  return bytes;
}

ValueTable<Estimate> estimate(const Graph& graph) {
  ValueTable<Estimate> table(graph);
  for (const Node& node : graph.nodes()) {
    if (node.prim == Prim::none) continue;
    Estimate& own = table[node.output()];
    own.share = own.cost = cost_of(node);
    for (const SsaValue* operand : node.operands()) {
      if (is_leaf(operand)) {
        add_leaf(own, operand);
        if (operand->prim() == Prim::reduce) own.reduction = operand->node();
        continue;
      }
      const Estimate& other = table[operand];
      own.cost = std::min(own.cost + other.cost, highest_cost);
      own.share += other.share / static_cast<double>(operand->uses().size());
      for (size_t i = 0; i < std::min(other.leaves, Estimate::most_leaves); ++i) add_leaf(own, other.leaf[i]);
      own.leaves = std::max(own.leaves, other.leaves);
      if (!own.reduction) own.reduction = other.reduction;
    }
    if (node.prim == Prim::reduce) own.reduction = &node;
  }
  return table;
}

Shape long_softmax_rows(const Graph& graph, const ValueTable<Estimate>& estimates) {
  Shape lengths;
  for (const Node& node : graph.nodes()) {
    if (node.prim != Prim::reduce || node.reduction != Reduction::sum) continue;
    const SsaValue* terms = node.input(0);
    if (terms->prim() != Prim::pointwise || !estimates[terms].reduction || terms->tensor().numel() == 0)
      continue;
    const int64_t length = terms->tensor().numel() / node.output()->tensor().numel();
    if (length > longest_swept_row &&
        (terms->node()->is(Pointwise::exp) || terms->node()->is(Pointwise::exp2)) &&
        std::ranges::count(lengths, length) == 0)
      lengths.push_back(length);
  }
  return lengths;
}

ValueTable<bool> closing_reductions(const Graph& graph) {
  ValueTable<bool> spreads(graph), closing(graph), fleeting(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->prim == Prim::none) continue;
    if (is_scatter(node->prim)) fleeting[view_root(node->input(0))] = true;
    const bool goes_on = spreads[node->output()] || is_scatter(node->prim) || is_library_call(node->prim) ||
                         (node->prim == Prim::copy && view_root(node->input(0))->node());
    for (const SsaValue* operand : node->operands())
      spreads[operand] |= goes_on || node->output()->tensor().numel() > operand->tensor().numel();
  }
  for (const Node& node : graph.nodes()) {
    if (node.prim == Prim::none) continue;
    // What a scatter will overwrite cannot wait.
    if (!is_scatter(node.prim))
      for (const SsaValue* operand : node.operands()) fleeting[node.output()] |= fleeting[operand];
    bool& own = closing[node.output()];
    own = node.prim == Prim::reduce && !fleeting[node.output()] && !spreads[node.output()] &&
          !runs_along_memory(node);
    for (const SsaValue* operand : node.operands()) own |= closing[operand];
  }
  return closing;
}

}  // namespace braze::detail
