#include "fuser/lower/type_walk.h"

#include "ir/graph/guard.h"

namespace braze::detail {

std::vector<Datum> data_of(const Slots& slots) {
  std::vector<Datum> data;
  data.reserve(slots.size());
  for (const Slot& slot : slots) data.push_back(slot.datum);
  return data;
}

Slots symbolic_outputs(const Node& node, const Overload& overload, std::span<const Datum> arguments,
                       const ConstantFolder* fold) {
  if (node.kind == kinds::constant) return {{symbolic_constant(node)}};
  if (node.kind == kinds::guard) {
    check_guard(node, arguments);
    return {};
  }
  if (overload.row && overload.row->evaluate) return {{evaluate(node, overload, arguments)}};
  std::vector<Datum> results = overload.row ? symbolic_results(Expansion(node, overload, arguments), fold)
                                            : evaluate_container(node, arguments).value();
  if (overload.row && overload.row->returns_list) return {{Datum::list(std::move(results))}};
  Slots slots;
  for (Datum& result : results) slots.push_back({std::move(result)});
  return slots;
}

Slots TypeWalk::lookup(const Scope& scope, const std::vector<SsaValue*>& values) {
  Slots slots;
  slots.reserve(values.size());
  for (const SsaValue* value : values) slots.push_back(scope[value]);
  return slots;
}

Slots TypeWalk::run_block(const Block& block, Slots inputs, Scope& scope) {
  for (size_t i = 0; i < block.input_count(); ++i)
    scope[block.input(i)] = i < inputs.size() ? std::move(inputs[i]) : Slot::unknown();
  for (const Node& node : block.nodes()) run_node(node, scope);
  return lookup(scope, block.outputs());
}

void TypeWalk::run_node(const Node& node, Scope& scope) {
  Slots outputs;
  try {
    outputs = visit(node, lookup(scope, node.inputs()), scope);
  } catch (const UnknownData&) {
    on_unknown_data(node);
  } catch (const Error& error) {
    on_error(node, error);
  }
  for (size_t i = 0; i < node.output_count(); ++i)
    scope[node.output(i)] = i < outputs.size() ? std::move(outputs[i]) : Slot::unknown();
}

Slots TypeWalk::visit(const Node& node, Slots inputs, Scope& scope) {
  if (node.kind == kinds::constant) return call(node, {});
  if (node.kind == kinds::branch) return run_branch(node, std::move(inputs[0]), scope);
  if (node.kind == kinds::loop) return run_loop(node, std::move(inputs), scope);
  if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph")) {
    Scope inner(**subgraph);
    return run_block(**subgraph, std::move(inputs), inner);
  }
  return call(node, std::move(inputs));
}

Slots TypeWalk::run_in_doubt(const Block& block, Scope& scope) {
  ++doubts_;
  Slots outputs = run_block(block, {}, scope);
  --doubts_;
  return outputs;
}

Slots TypeWalk::run_branch(const Node& branch, Slot condition, Scope& scope) {
  if (const std::optional<bool> is_first = decide(branch, condition))
    return run_block(*branch.blocks()[*is_first ? 0 : 1], {}, scope);
  Slots outputs = run_in_doubt(*branch.blocks()[0], scope);
  const Slots others = run_in_doubt(*branch.blocks()[1], scope);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = join(condition, outputs[i], others[i]);
  return outputs;
}

Slots TypeWalk::run_loop(const Node& loop, Slots state, Scope& scope) {
  Slot most = std::move(state[0]);
  state.erase(state.begin());  // The condition, then the carried values, as the body returns them.
  for (int64_t trip = 0; const std::optional<bool> goes_on = makes_trip(loop, trip, most, state[0]); ++trip) {
    if (!*goes_on) return {state.begin() + 1, state.end()};
    state[0] = {Scalar(trip)};
    state = run_block(*loop.blocks()[0], std::move(state), scope);
  }
  run_in_doubt(*loop.blocks()[0], scope);
  return {};
}

}  // namespace braze::detail
