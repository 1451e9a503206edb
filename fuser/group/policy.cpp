#include "fuser/group/policy.h"

#include <algorithm>
#include <bit>

#include "fuser/group/group.h"

namespace braze::detail {
namespace {

/// Below a group's own limits, to leave room for the estimates to be wrong.
constexpr int64_t most_expected_accesses = 56;
constexpr double most_expected_cost = 1600;

/// The costs up to which a value is computed twice, many times, and again for every row that it is broadcast
/// to.
constexpr int most_cost_twice = 64, most_cost_often = 16, most_cost_each_row = 23;
constexpr size_t most_instances_of_one_value = 16;

int64_t expected_accesses(const Estimate& estimate) { return static_cast<int64_t>(estimate.leaves) + 1; }
double expected_cost(const Estimate& estimate) { return std::min(estimate.share, most_expected_cost / 2); }

bool reduce_alike(const Node* a, const Node* b) {
  return !a || !b ||
         (a->input(0)->tensor().sizes == b->input(0)->tensor().sizes &&
          a->ints_argument(1) == b->ints_argument(1));
}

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
        (terms->node()->is(Pointwise::exp) || terms->node()->is(Pointwise::exp2)))
      slot_for(lengths, length);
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

bool repeats_too_much(const Node& node, const Estimate& estimate, const Space& space,
                      std::span<const int> indices) {
  const uint64_t loops = space.axes(Role::outer) | space.axes(Role::inner);
  int64_t evaluations = 0;
  bool in_innermost_loop = false, is_gathered = false;
  for (const int index : indices) {
    const uint64_t used = space.axes_of(index);
    evaluations += space.points(used);
    is_gathered |= space.is_indirect(index);
    in_innermost_loop |= (used & std::bit_floor(loops)) != 0;
  }
  const int64_t elements = node.output()->tensor().numel();
  const bool is_cheap = node.prim != Prim::reduce &&
                        estimate.cost <= (evaluations <= 2 * elements ? most_cost_twice : most_cost_often);
  if (indices.size() > most_instances_of_one_value || (evaluations > elements && !is_cheap)) return true;
  // Each leaf would be gathered in its place.
  if (is_gathered && estimate.leaves > 1 && evaluations > std::max<int64_t>(2 * elements, 1 << 16))
    return true;
  // A broadcast value is recomputed for every row, unless it can be hoisted, as a reduction always is.
  const int64_t points = space.points(loops);
  const bool is_broadcast = in_innermost_loop && points >= 8 * evaluations && points >= 1 << 16;
  return is_broadcast && node.prim != Prim::reduce && estimate.cost > most_cost_each_row;
}

// Storing and loading moves the value twice; small operands, such as a row's statistics, are let off.
bool is_worth_recomputing(const SsaValue* value, const Estimate& estimate) {
  // Kernels that test an index load it anyway.
  if (value->tensor().dtype == DType::boolean && estimate.leaves == 1 &&
      is_integer(estimate.leaf[0]->tensor().dtype) && estimate.cost <= most_cost_often)
    return true;
  if (is_sweep(value->prim()) || estimate.cost > most_cost_twice || estimate.leaves > Estimate::most_leaves)
    return false;
  int64_t bytes_read = 0;
  for (const SsaValue* leaf : std::span(estimate.leaf).first(estimate.leaves))
    bytes_read += std::min(leaf->tensor().numel(), value->tensor().numel()) * size_of(leaf->tensor().dtype);
  return bytes_read <= 2 * value->tensor().bytes() * 9 / 8;
}

Shape frame_of(const TensorType& type) {
  const Shape strides = type.is_contiguous() ? type.strides : strides_like(type.sizes, {type.strides});
  Shape frame;
  for (size_t d = 0; d < strides.size(); ++d)
    if (type.sizes[d] > 1) frame.insert(frame.end(), {type.sizes[d], strides[d]});
  return frame;
}

bool ExpectedWork::allow(const Estimate& estimate) const {
  return reduce_alike(reduction_, estimate.reduction) &&
         accesses_ + expected_accesses(estimate) <= most_expected_accesses &&
         cost_ + expected_cost(estimate) <= most_expected_cost;
}

void ExpectedWork::add(const Estimate& estimate) {
  accesses_ += expected_accesses(estimate);
  cost_ += expected_cost(estimate);
  if (!reduction_) reduction_ = estimate.reduction;
}

}  // namespace braze::detail
