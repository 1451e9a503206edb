#include "runtime/reference/walker.h"

#include <algorithm>
#include <new>
#include <unordered_map>
#include <utility>

#include "ir/graph/guard.h"
#include "ir/ops/expansion.h"
#include "runtime/reference/primitives.h"

namespace braze::detail::reference {
namespace {

/// A tensor constant is copied each time, so that a write to it is not seen by a later call.
Datum load_constant(const Node& node) {
  return constant_datum(node, [&](const HostTensor& host) {
    const Tensor tensor = Tensor::from_host(host);
    return Tracked::fresh(was_python_number(node) ? tensor.as_number() : tensor);
  });
}

ByteRange bytes_of(const TensorHandle& x) {
  return static_cast<const Tracked&>(x).variable.tensor.byte_range();
}

/// Whether `node` is a primitive that was typed for tensors like these, and so needs no expansion.
bool is_lowered_for(const Node& node, const std::vector<Datum>& arguments) {
  if (node.prim == Prim::none) return false;
  const auto operands = node.operands();
  return std::equal(operands.begin(), operands.end(), arguments.begin(),
                    [](SsaValue* typed, const Datum& given) {
                      return given.is_tensor() && given.tensor()->type().dtype == typed->tensor().dtype &&
                             given.tensor()->type().sizes == typed->tensor().sizes;
                    });
}

void switch_gradient(const Datum& tensor, bool is_on) {
  auto& tracked = static_cast<Tracked&>(*tensor.tensor());
  if (tracked.switched_off) tracked.variable = *std::exchange(tracked.switched_off, std::nullopt);
  if (!is_on)
    tracked.switched_off = std::exchange(
        tracked.variable, {.tensor = tracked.variable.tensor, .is_repeated = tracked.variable.is_repeated});
}

constexpr int64_t block_elements = 16384;

/// Whether an in-place op updates each element of a large, dense tensor from that element alone.
bool can_update_in_blocks(const Expansion& expansion) {
  if (expansion.tensors.size() != 1) return false;
  const TensorType& type = expansion.tensors[0]->type();
  if (type.numel() <= block_elements || !is_dense(type.sizes, type.strides)) return false;
  return std::all_of(expansion.graph.nodes().begin(), expansion.graph.nodes().end(), [](const Node& node) {
    return node.kind == kinds::constant || node.prim == Prim::number || node.prim == Prim::pointwise ||
           node.prim == Prim::copy;
  });
}

}  // namespace

/// The values of one call of a graph, and when each can be let go.
struct Walker::Frame {
  explicit Frame(const Graph& graph) : values(graph) {
    std::unordered_map<const SsaValue*, const Node*> last_use;
    find_last_uses(graph, last_use);
    for (const auto& [value, node] : last_use) dying[node].push_back(value);
  }

  /// A use inside an If or a Loop counts as a use by that node.
  static void find_last_uses(const Block& block, std::unordered_map<const SsaValue*, const Node*>& last_use) {
    const auto note_uses = [&](const Node& node) {
      for (const SsaValue* value : node.inputs()) {
        const Node* user = &node;
        while (user->block() != value->block()) user = user->block()->owner();
        last_use[value] = user;
      }
    };
    for (const Node& node : block.nodes()) {
      note_uses(node);
      for (const auto& inner : node.blocks()) find_last_uses(*inner, last_use);
      for (const SsaValue* output : node.outputs()) last_use[output] = &node;
    }
    note_uses(block.end());
  }

  std::vector<Datum> inputs_of(const Node& node) const {
    std::vector<Datum> inputs;
    for (const SsaValue* value : node.inputs()) inputs.push_back(values[value]);
    return inputs;
  }

  void release_after(const Node& node) {
    if (const auto found = dying.find(&node); found != dying.end())
      for (const SsaValue* value : found->second) values[value] = {};
  }

  ValueTable<Datum> values;
  std::unordered_map<const Node*, std::vector<const SsaValue*>> dying;
};

std::vector<Datum> Walker::call(const Graph& graph, std::vector<Datum> arguments) {
  if (!flow_ && expansions_ == 0 && (tracks_gradients(graph) || asks_about_gradients(graph))) {
    flow_.emplace(tape_ != nullptr);
    if (takes_gradients(graph)) history_ = std::make_unique<History>(*this);
  }
  Frame frame(graph);
  std::vector<Datum> results = run_block(frame, graph, std::move(arguments));
  if (flow_ && expansions_ == 0) flow_->note_results(flatten(results), graph.end().location);
  return results;
}

std::vector<Datum> Walker::call_within_op(const Graph& graph, std::vector<Datum> arguments) {
  ++expansions_;
  std::vector<Datum> results = call(graph, std::move(arguments));
  --expansions_;
  return results;
}

void Walker::keep(const std::shared_ptr<const void>& graph) {
  if (tape_) tape_->keep(graph);
  if (history_) history_->keep(graph);
}

std::vector<Datum> Walker::run_block(Frame& frame, const Block& block, std::vector<Datum> arguments) {
  if (arguments.size() != block.input_count())
    fail("the graph takes {} arguments, but got {}", block.input_count(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) frame.values[block.input(i)] = std::move(arguments[i]);

  for (const Node& node : block.nodes()) {
    std::vector<Datum> results;
    try {
      results = run_node(frame, node, frame.inputs_of(node));
    } catch (const Error& error) {
      if (error.located()) throw;
      throw Error(error.message(), node.location);
    } catch (const std::bad_alloc&) {
      fail_at(node.location, "{} needs more memory than the host has", node.kind);
    }
    if (results.size() != node.output_count())
      fail_at(node.location, "{} gives {} values, but the node has {} outputs", node.kind, results.size(),
              node.output_count());
    for (size_t i = 0; i < results.size(); ++i) frame.values[node.output(i)] = std::move(results[i]);
    frame.release_after(node);
  }
  std::vector<Datum> outputs = frame.inputs_of(block.end());
  frame.release_after(block.end());
  return outputs;
}

std::vector<Datum> Walker::run_node(Frame& frame, const Node& node, std::vector<Datum> arguments) {
  if (node.kind == kinds::constant) return {load_constant(node)};
  if (node.kind == kinds::branch)
    return run_block(frame, *node.blocks().at(arguments.at(0).number().to_bool() ? 0 : 1), {});
  if (node.kind == kinds::loop) return run_loop(frame, *node.blocks().at(0), std::move(arguments));
  if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph"))
    return call(**subgraph, std::move(arguments));
  if (node.kind == kinds::guard) {
    check_guard(node, arguments, bytes_of);
    return {};
  }
  if (is_gradient(node)) return {history_->differentiate(GradientCall(node, arguments), flow_.value())};
  if ((!flow_ || expansions_ > 0) && is_lowered_for(node, arguments)) {
    std::vector<Datum> results{run_lowered(node, arguments)};
    count_op(results);
    return results;
  }
  if (auto results = evaluate_container(node, arguments)) return std::move(*results);
  return run_op(node, arguments);
}

std::vector<Datum> Walker::run_loop(Frame& frame, const Block& body, std::vector<Datum> arguments) {
  const int64_t trips = arguments.at(0).number().to_int();
  // The body takes the trip's number where it gives back the condition; the carried values follow either.
  std::vector<Datum> state = std::move(arguments);
  state.erase(state.begin());
  for (int64_t trip = 0; trip < trips && state.at(0).number().to_bool(); ++trip) {
    state[0] = Scalar(trip);
    state = run_block(frame, body, std::move(state));
  }
  return {state.begin() + 1, state.end()};
}

std::vector<Datum> Walker::run_op(const Node& node, const std::vector<Datum>& arguments) {
  const Overload overload = resolve(node, arguments);
  if (node.kind == kinds::asks_requires_grad) return {Scalar(flow_.value().requires_grad(arguments[0]))};
  if (const std::optional<bool> is_on = GradientFlow::switch_in(overload, arguments))
    switch_gradient(arguments[0], *is_on);
  if (overload.row->evaluate) {
    if (flow_) flow_->note_host_op(*overload.row, arguments);
    Datum result = evaluate(node, overload, arguments);
    if (node.output_count() == 0) return {};
    if (overload.row->results > 1) return result.items();
    return {std::move(result)};
  }
  const auto expansion = std::make_shared<Expansion>(node, overload, arguments);
  if (!tape_ && !flow_ && overload.form == Form::in_place && can_update_in_blocks(*expansion))
    return {update_in_blocks(node, arguments)};
  keep(expansion);
  const auto tensors = std::exchange(expansion->tensors, {});  // The tape needs only the nodes.
  std::vector<Datum> results = call_within_op(expansion->graph, {tensors.begin(), tensors.end()});
  if (flow_ && expansions_ == 0) {
    if (flow_->may_copy(*overload.row, arguments, expansion->graph))
      results[0] = Tracked::snapshot(results[0]);
    flow_->note(overload, arguments, expansion->graph, tensors, results);
  }
  count_op(results);
  if (overload.row->returns_list) return {Datum::list(std::move(results))};
  return results;
}

// Done whole, the op would build its result in a temporary of full size, and so save no memory.
Datum Walker::update_in_blocks(const Node& node, std::vector<Datum> arguments) {
  const Datum destination = arguments[0];
  const Tracked& whole = Tracked::of(destination);
  ++expansions_;
  for (int64_t start = 0, count = whole.type().numel(); start < count; start += block_elements) {
    const int64_t length = std::min(block_elements, count - start);
    arguments[0] = Tracked::make({whole.variable.tensor.view({length}, {1}, start)}, whole.memory);
    run_op(node, arguments);
  }
  --expansions_;
  count_op({destination});
  return destination;
}

Datum Walker::run_lowered(const Node& node, const std::vector<Datum>& arguments) {
  std::vector<Variable> operands;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < node.operands().size(); ++i) {
    operands.push_back(Tracked::of(arguments[i]).variable);
    tensors.push_back(operands.back().tensor);
  }
  if (node.prim == Prim::copy) {
    if (history_) history_->record_write(arguments[0], arguments[1]);
    if (tape_) tape_->record_write(operands[0], operands[1]);
    Tracked::of(arguments[0]).memory->written = true;
  }
  Tensor result = run_primitive(node, tensors, node.prim == Prim::number ? arguments[0].number() : Scalar());

  if (node.prim == Prim::copy) return arguments[0];
  if (is_view(node.prim) && result.storage() == tensors[0].storage()) {
    Variable view{std::move(result)};
    if (node.prim != Prim::detach) view.buffer = operands[0].buffer;
    if (node.prim != Prim::detach && history_) view.view = history_->record_view(node, arguments[0]);
    view.is_repeated = operands[0].is_repeated || view.tensor.numel() > tensors[0].numel();
    return Tracked::make(std::move(view), Tracked::of(arguments[0]).memory);
  }
  Datum fresh = Tracked::fresh(std::move(result));
  if (tape_) tape_->record(node, operands, Tracked::of(fresh).variable);
  if (history_) history_->record(node, {arguments.data(), operands.size()}, fresh);
  return fresh;
}

void Walker::count_op(const std::vector<Datum>& results) {
  if (expansions_ > 0) return;
  ++ops_;
  for (const Datum& result : results) {
    if (!result.is_tensor()) continue;
    const Tracked& tracked = Tracked::of(result);
    MemoryUse& memory = *tracked.memory;
    if (memory.held || memory.is_argument) continue;
    memory.held = held_;
    memory.bytes = static_cast<int64_t>(tracked.variable.tensor.storage()->bytes());
    *held_ += memory.bytes;
  }
  peak_bytes_ = std::max(peak_bytes_, *held_);
}

}  // namespace braze::detail::reference
