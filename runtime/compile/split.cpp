#include "runtime/compile/split.h"

#include "fuser/lower/extract.h"
#include "ir/graph/guard.h"
#include "ir/ops/gradient_flow.h"

namespace braze::detail {
namespace {

template <class Values>
std::vector<Datum> lookup(const ValueTable<Datum>& scope, const Values& values) {
  std::vector<Datum> data;
  data.reserve(values.size());
  for (const SsaValue* value : values) data.push_back(scope[value]);
  return data;
}

template <class Values>
void enter(ValueTable<Datum>& scope, const Values& values, std::vector<Datum> data) {
  for (size_t i = 0; i < values.size(); ++i) scope[values[i]] = std::move(data.at(i));
}

std::vector<const SsaValue*> constant_view(const std::vector<SsaValue*>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

std::string HandedFacts::of(Leaves leaves) const {
  std::string facts;
  for (const Datum* leaf : leaves) {
    const auto found = leaf->is_tensor() ? facts_.find(leaf->tensor()) : facts_.end();
    facts += found == facts_.end() ? '\0' : found->second;
  }
  return facts;
}

void HandedFacts::update(const Interface& plan, Leaves leaves, std::string_view before,
                         const std::vector<Datum>& outputs) {
  if (facts_.size() > 2 * last_alive_) {
    std::erase_if(facts_, [](const auto& entry) { return entry.first.expired(); });
    last_alive_ = facts_.size();
  }
  const std::string_view after = std::string_view(plan.facts).substr(outputs.size());
  // A write that brings a gradient reaches the views of that memory, but not the detached ones.
  for (const int i : plan.written)
    if (after[i] & ~before[i] & (needs_gradient | may_need_gradient))
      for (auto& [handle, facts] : facts_)
        if (const auto other = handle.lock();
            other && Tensor(*leaves[i]).storage() == Tensor::behind(*other).storage())
          facts |= may_need_gradient;
  for (size_t i = 0; i < after.size(); ++i)
    if (after[i] != before[i]) facts_[leaves[i]->tensor()] = after[i];
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].is_tensor()) facts_[outputs[i].tensor()] = plan.facts[i];
}

Split::Split(const Graph& graph, const Node& node, const Options& options, const Execution& before,
             const Execution& after)
    : graph_(graph), node_(node), hands_on_facts_(tracks_gradients(graph) || asks_about_gradients(graph)) {
  const auto part_of = [&](Extract extracted, const Execution& execution, bool single_op = false) {
    return Part{std::make_unique<Executor>(std::move(extracted.graph), options, execution, single_op),
                std::move(extracted.inputs), std::move(extracted.outputs)};
  };
  std::vector<const Node*> earlier, later;
  bool is_past = false;
  for (const Node& other : graph.nodes()) {
    if (&other != &node) (is_past ? later : earlier).push_back(&other);
    is_past |= &other == &node;
  }
  rest_ = part_of(extract_bundled(graph, later, constant_view(graph.outputs())), after);
  for (const auto& block : node.blocks()) inner_.push_back(part_of(extract(*block), after));
  if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph"))
    inner_.push_back({std::make_unique<Executor>(*subgraph, options, after), constant_view(node.inputs())});
  else if (node.blocks().empty() && node.kind != kinds::guard)
    inner_.push_back(
        part_of(extract(graph, {&node}, constant_view(node.outputs())), after, /*single_op=*/true));

  ValueTable<bool> wanted(graph);
  for (const SsaValue* input : node.inputs()) wanted[input] = true;
  for (const SsaValue* input : rest_.inputs) wanted[input] = true;
  for (const Part& part : inner_)
    for (const SsaValue* input : part.inputs) wanted[input] = true;
  std::vector<const SsaValue*> handed_on;
  for (const Node* other : earlier)
    for (const SsaValue* output : other->outputs())
      if (wanted[output]) handed_on.push_back(output);
  before_ = part_of(extract(graph, earlier, std::move(handed_on)), before);
}

std::vector<Datum> Split::Part::run(const Scope& scope, const Call& call) const {
  return function->run(lookup(scope, inputs), call);
}

std::vector<Datum> Split::run_through_node(const std::vector<Datum>& arguments, const Call& call) const {
  Scope scope(graph_);
  enter(scope, graph_.inputs(), arguments);
  enter(scope, before_.outputs, before_.run(scope, call));
  try {
    enter(scope, node_.outputs(), run_node(scope, call));
  } catch (const Error& error) {
    if (error.located() || !node_.location.source) throw;
    fail_at(node_.location, "{}: {}", node_.kind, error.message());
  }
  return lookup(scope, rest_.inputs);
}

std::vector<Datum> Split::run_node(Scope& scope, const Call& call) const {
  std::vector<Datum> operands = lookup(scope, node_.inputs());
  if (node_.kind == kinds::branch) return inner_[operands[0].number().to_bool() ? 0 : 1].run(scope, call);
  if (node_.kind == kinds::loop) return run_loop(std::move(operands), scope, call);
  if (node_.kind == kinds::guard) {
    check_guard(node_, operands, [](const TensorHandle& x) { return Tensor::behind(x).byte_range(); });
    return {};
  }
  if (node_.kind != kinds::group)
    if (const Overload overload = resolve(node_, operands); overload.row->evaluate)
      return {evaluate(node_, overload, operands)};
  return inner_[0].run(scope, call);
}

std::vector<Datum> Split::run_loop(std::vector<Datum> carried, Scope& scope, const Call& call) const {
  const int64_t most = carried[0].number().to_int();
  const std::vector<SsaValue*> inputs = node_.blocks()[0]->inputs();
  carried.erase(carried.begin());  // The condition, then the carried values, as the body returns them.
  for (int64_t trip = 0; trip < most && carried[0].number().to_bool(); ++trip) {
    carried[0] = Scalar(trip);
    enter(scope, inputs, std::move(carried));
    carried = inner_[0].run(scope, call);
  }
  carried.erase(carried.begin());
  return carried;
}

}  // namespace braze::detail
