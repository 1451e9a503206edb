#include "autodiff/partition.h"

#include <algorithm>

#include "autodiff/min_cut.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

// The price of saving a byte.
constexpr int64_t held_by_caller = 1;  // An input or a result: it only has to be read again.
constexpr int64_t intermediate = 8;
constexpr int64_t extra_work = 9;  // The forward call would compute it only to save it.

using Marks = ValueTable<bool>;

bool any_marked(const Marks& marks, const std::vector<SsaValue*>& values) {
  return std::any_of(values.begin(), values.end(), [&](const SsaValue* value) { return marks[value]; });
}

/// Whether a node runs for its own sake: it draws a key, raises a fault, writes or is a guard.
bool has_effect(const Node& node) {
  return traits(node.prim).has_effect || node.is(Pointwise::check) || node.output_count() == 0;
}

/// Whether a node that the forward call ran may run again in the backward call.
bool can_repeat(const Node& node) {
  if (node.prim == Prim::none)
    return node.operands().empty();  // Reading a tensor on the host would wait for it.
  return traits(node.prim).is_local() && !traits(node.prim).has_effect;
}

class Partitioner {
 public:
  Partitioner(const Graph& joint, size_t primal_inputs, size_t primal_outputs)
      : joint_(joint), late_(joint), is_result_(joint), saved_(joint) {
    for (size_t i = 0; i < joint.input_count(); ++i)
      (i < primal_inputs ? arguments_ : cotangents_).push_back(joint.input(i));
    for (size_t i = 0; i < joint.outputs().size(); ++i)
      (i < primal_outputs ? results_ : gradients_).push_back(joint.outputs()[i]);

    for (const SsaValue* result : results_) is_result_[result] = true;
    for (const SsaValue* cotangent : cotangents_) late_[cotangent] = true;
    for (const Node& node : joint.nodes()) {
      if (!node.blocks().empty()) bug("cannot partition a graph that has {}", node.kind);
      for (const SsaValue* output : node.outputs()) late_[output] = is_late(node);
    }
    if (any_marked(late_, results_)) bug("a primal result depends on a cotangent");
  }

  Partition split() {
    choose_saved();
    const Selection backward = select(gradients_, true);
    std::vector<SsaValue*> saved;
    for (SsaValue* value : early_values())
      if (saved_[value] && backward.values[value]) saved.push_back(value);

    std::vector<SsaValue*> forward_outputs = results_, backward_inputs = saved;
    forward_outputs.insert(forward_outputs.end(), saved.begin(), saved.end());
    backward_inputs.insert(backward_inputs.end(), cotangents_.begin(), cotangents_.end());
    Partition partition{extract(arguments_, select(forward_outputs, false).nodes, forward_outputs),
                        extract(backward_inputs, backward.nodes, gradients_)};
    Graph& forward = *partition.forward;
    Marks written(forward);
    for (const Node& node : forward.nodes())
      if (node.prim == Prim::copy) written[view_root(node.input(0))] = true;
    Builder builder(forward);
    for (size_t i = 0; i < saved.size(); ++i) {
      SsaValue* value = forward.outputs()[results_.size() + i];
      // No kernel stores a key, and a library leaves a convolution in a layout of its own.
      if (written[value] || value->prim() == Prim::random_key || value->prim() == Prim::convolution) {
        builder.insert_before(value->node() ? value->node()->next() : &forward.nodes().front());
        const Expr copy = clone(builder.wrap(value));
        forward.end().set_input(results_.size() + i, copy.value());
        partition.backward->input(i)->type = copy.type();
      }
      const auto input = written[value] ? arguments_.end() : std::ranges::find(arguments_, saved[i]);
      partition.saved.push_back(
          {value->name, value->type, location_of(*value),
           input == arguments_.end() ? -1 : static_cast<int>(input - arguments_.begin())});
    }
    return partition;
  }

 private:
  struct Selection {
    Marks values;
    std::vector<const Node*> nodes;  ///< In order.
  };

  bool is_late(const Node& node) const { return any_marked(late_, node.inputs()); }

  /// Everything that the forward call could compute, in order.
  std::vector<SsaValue*> early_values() const {
    std::vector<SsaValue*> values = arguments_;
    for (const Node& node : joint_.nodes())
      for (SsaValue* output : node.outputs())
        if (!late_[output]) values.push_back(output);
    return values;
  }

  /// What one of the two calls runs to give `outputs`. The backward call starts from the saved values.
  Selection select(const std::vector<SsaValue*>& outputs, bool backward) const {
    Selection selection{Marks(joint_)};
    for (const SsaValue* output : outputs) selection.values[output] = true;
    const auto must_compute = [&](SsaValue* value) {
      return selection.values[value] && !(backward && saved_[value]);
    };
    for (auto node = joint_.nodes().rbegin(); node != joint_.nodes().rend(); ++node) {
      const std::vector<SsaValue*> made = node->outputs();
      const bool acts_here = has_effect(*node) && is_late(*node) == backward;
      if (!acts_here && std::none_of(made.begin(), made.end(), must_compute)) continue;
      selection.nodes.push_back(&*node);
      for (const SsaValue* value : made) selection.values[value] = true;
      for (const SsaValue* input : node->inputs()) selection.values[input] = true;
    }
    std::reverse(selection.nodes.begin(), selection.nodes.end());
    return selection;
  }

  int64_t price(const SsaValue& value, bool computed_anyway) const {
    const Node* node = value.node();
    if (!value.type.is_tensor()) return node && can_repeat(*node) ? FlowNetwork::unlimited : 1;
    if (is_view(value.prim())) return FlowNetwork::unlimited;  // It would keep its whole operand alive.
    if (value.prim() == Prim::random_key) return 1;            // Less than even the smallest mask.
    const int64_t rate = !node || is_result_[&value] ? held_by_caller
                         : computed_anyway           ? intermediate
                                                     : extra_work;
    return 1 + rate * std::min(value.tensor().bytes(), int64_t{1} << 38);
  }

  /// Each value is an edge, at its price. Flow runs from what cannot be recomputed to what the backward
  /// pass reads. Of equal cuts, the one nearest the readers recomputes least.
  void choose_saved() {
    const int source = 2 * joint_.id_limit(), sink = source + 1;
    const auto made = [](const SsaValue* value) { return 2 * value->id(); };
    const auto used = [](const SsaValue* value) { return 2 * value->id() + 1; };
    FlowNetwork network(sink + 1);
    const auto link = [&](int from, int to) { network.add_edge(from, to, FlowNetwork::unlimited); };

    const Marks primal = select(results_, false).values;
    const std::vector<SsaValue*> candidates = early_values();
    for (const SsaValue* value : candidates) {
      network.add_edge(made(value), used(value), price(*value, primal[value]));
      const Node* node = value->node();
      if (!node || (primal[value] && !can_repeat(*node)))
        link(source, made(value));
      else
        for (const SsaValue* input : node->inputs()) link(used(input), made(value));
    }
    for (const Node& node : joint_.nodes())
      if (is_late(node))
        for (const SsaValue* input : node.inputs()) link(used(input), sink);
    for (const SsaValue* gradient : gradients_) link(used(gradient), sink);

    const std::vector<bool> sink_side = network.cut(source, sink);
    for (const SsaValue* value : candidates)
      saved_[value] = !sink_side[made(value)] && sink_side[used(value)];
  }

  std::unique_ptr<Graph> extract(const std::vector<SsaValue*>& inputs, const std::vector<const Node*>& nodes,
                                 const std::vector<SsaValue*>& outputs) const {
    auto graph = std::make_unique<Graph>();
    ValueMap map(joint_);
    for (const SsaValue* input : inputs) map[input] = copy_input(*input, *graph);
    for (const Node* node : nodes) copy_node(*node, *graph, map);
    for (const SsaValue* output : outputs) graph->add_output(map[output]);
    return graph;
  }

  const Graph& joint_;
  std::vector<SsaValue*> arguments_, cotangents_, results_, gradients_;
  Marks late_;  ///< Depends on a cotangent, so only the backward call can compute it.
  Marks is_result_;
  Marks saved_;
};

}  // namespace

Partition partition(const Graph& joint, size_t primal_inputs, size_t primal_outputs) {
  return Partitioner(joint, primal_inputs, primal_outputs).split();
}

}  // namespace braze::detail
