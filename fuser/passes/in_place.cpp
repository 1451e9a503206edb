#include "fuser/passes/in_place.h"

#include <algorithm>
#include <unordered_set>

#include "fuser/passes/access_order.h"
#include "fuser/passes/known_types.h"
#include "ir/graph/walk.h"

namespace braze::detail {
namespace {

constexpr std::string_view activations[] = {
    "aten::sigmoid",    "aten::tanh",       "aten::celu",        "aten::elu",       "aten::gelu",
    "aten::glu",        "aten::hardshrink", "aten::hardsigmoid", "aten::hardswish", "aten::hardtanh",
    "aten::leaky_relu", "aten::prelu",      "aten::relu6",       "aten::relu",      "aten::rrelu",
    "aten::selu",       "aten::silu"};

/// What both passes know about a graph before they change it.
class ActivationFacts {
 public:
  explicit ActivationFacts(Graph& graph)
      : nodes(all_nodes(graph)), aliases(graph), types(graph, aliases), layouts_(graph) {
    find_layouts(graph);
  }

  /// The row of `node`, if it is an activation that has both forms and is called in `form`.
  const OpRow* activation(const Node& node, Form form) const {
    if (!aliases.calls().is_tensor_op(node, form)) return nullptr;
    const OpRow* row = aliases.calls().overload(node)->row;
    return std::ranges::count(activations, row->name) > 0 && row->has_in_place ? row : nullptr;
  }

  /// Whether `value` fills a whole allocation, with no gap and no overlap. Then an activation's result has
  /// the same strides in either form, and a later view or reshape cannot tell which it was.
  bool is_dense_allocation(const SsaValue* value, std::vector<Fact>& facts) {
    const Layout& layout = layouts_[value];
    if (!layout.allocation || !layout.is_view) return layout.allocation != nullptr;
    const Fact of_view{value, aspect::sizes | aspect::strides},
        of_allocation{layout.allocation, aspect::sizes};
    const TensorType *view = types.find(of_view), *whole = types.find(of_allocation);
    if (!view || !whole || !is_dense(view->sizes, view->strides) || view->numel() != whole->numel())
      return false;
    facts.insert(facts.end(), {of_view, of_allocation});
    return true;
  }

  const std::vector<Node*> nodes;
  const AccessOrder aliases;
  KnownTypes types;

 private:
  struct Layout {
    const SsaValue* allocation = nullptr;  ///< The new, dense tensor that this value is or shows, if known.
    bool is_view = false;
  };

  void find_layouts(const Block& block) {
    for (const Node& node : block.nodes()) {
      for (const auto& inner : node.blocks()) find_layouts(*inner);
      for (size_t i = 0; i < node.output_count(); ++i) layouts_[node.output(i)] = layout_of(node, i);
    }
  }

  Layout layout_of(const Node& node, size_t index) const {
    if (is_branch(node)) {
      for (const auto& block : node.blocks())
        if (const Layout& layout = layouts_[block->outputs()[index]]; !layout.allocation || layout.is_view)
          return {};
      return {node.output(index)};
    }
    const Overload* call = aliases.calls().overload(node);
    if (!call || !call->row->define || call->row->returns_list) return {};
    if (const auto destination = aliases.calls().destination(node, index))
      return layouts_[node.input(*destination)];
    if (call->row->effect == Effect::view)
      return {layouts_[node.input(call->row->viewed_argument())].allocation, true};
    return {node.output(index)};
  }

  ValueTable<Layout> layouts_;
};

/// Whether the activation `node` gives the dtype that it takes, as found by trying its definition.
bool keeps_dtype(const Node& node, ActivationFacts& known, std::vector<Fact>& facts) {
  const Calls& calls = known.aliases.calls();
  std::vector<Datum> arguments(1);
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    std::optional<Datum> argument = constant_of(node.input(i));
    if (!argument) argument = example_number(calls.type(node.input(i)).kind);
    if (!argument) return false;
    arguments.push_back(*argument);
  }
  std::vector<DType> kept;
  bool ever_promotes = false;
  for (DType dtype : all_dtypes) {
    arguments[0] = make_symbol(TensorType::contiguous(dtype, {2}));
    try {
      if (symbolic_outputs(node, *calls.overload(node), arguments)[0].datum.tensor()->type().dtype == dtype)
        kept.push_back(dtype);
      else
        ever_promotes = true;
    } catch (const Error&) {
      continue;  // It does not take this dtype.
    }
  }
  if (!ever_promotes) return !kept.empty();

  const Fact fact{node.input(0), aspect::dtype};
  const TensorType* type = known.types.find(fact);
  if (!type || std::find(kept.begin(), kept.end(), type->dtype) == kept.end()) return false;
  facts.push_back(fact);
  return true;
}

/// Points each use of a tensor that comes after one of the `converted` writes to it at that node's result.
void use_results(Block& block, const std::unordered_set<Node*>& converted, const AccessOrder& aliases,
                 ValueMap& latest) {
  const auto update_inputs = [&](Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const SsaValue* input = node.input(i);
      SsaValue* result = latest[aliases.original(input)];
      if (result && aliases.position(*input->node()) < aliases.position(*result->node()))
        node.set_input(i, result);
    }
  };
  for (Node& node : block.nodes()) {
    update_inputs(node);
    for (const auto& inner : node.blocks()) use_results(*inner, converted, aliases, latest);
    if (converted.contains(&node)) latest[aliases.original(node.output())] = node.output();
  }
  update_inputs(block.end());
}

}  // namespace

bool in_place_to_functional(Graph& graph) {
  ActivationFacts known(graph);
  const AccessOrder& aliases = known.aliases;
  std::unordered_set<Node*> converted;
  for (Node* node : known.nodes) {
    if (!known.activation(*node, Form::in_place)) continue;
    // The result is in scope only to the end of the block, so no later use could be given it.
    const SsaValue* tensor = node->input(0);
    if (aliases.is_used_after(tensor, node->block()->end())) continue;
    std::vector<Fact> facts;
    if (aliases.may_be_observed_through_alias(tensor, *node) || !known.is_dense_allocation(tensor, facts))
      continue;
    for (const Fact& fact : facts) known.types.rely_on(fact);
    converted.insert(node);
  }

  ValueMap latest(graph);
  use_results(graph, converted, aliases, latest);
  for (Node* node : converted) node->kind = aliases.calls().overload(*node)->row->name;
  known.types.add_guards(graph);
  return !converted.empty();
}

bool functional_to_in_place(Graph& graph) {
  ActivationFacts known(graph);
  const AccessOrder& aliases = known.aliases;
  // One analysis serves them all: a result takes over memory that nothing else will look at again.
  bool changed = false;
  for (Node* node : known.nodes) {
    const OpRow* row = known.activation(*node, Form::functional);
    if (!row) continue;
    const SsaValue* tensor = node->input(0);
    if (aliases.is_used_after(tensor, *node) || aliases.may_be_observed_through_alias(tensor, *node))
      continue;
    std::vector<Fact> facts;
    if (!known.is_dense_allocation(tensor, facts) || !keeps_dtype(*node, known, facts)) continue;
    for (const Fact& fact : facts) known.types.rely_on(fact);
    node->kind = Overload{row, Form::in_place}.name();
    node->prim = Prim::none;
    changed = true;
  }
  known.types.add_guards(graph);
  return changed;
}

}  // namespace braze::detail
