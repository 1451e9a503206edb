#include <braze/call.h>

#include <algorithm>

#include "api/module/method.h"
#include "api/module/results.h"
#include "fuser/lower/specialise.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"

namespace braze {
namespace detail::api {

struct CallState {
  std::shared_ptr<const Callable> callable;
  /// A method's own entry. For a traced function, one that has only an executor, names and a graph.
  std::shared_ptr<const Model::Entry> entry;
  Model* model = nullptr;  ///< Null for a traced function.
  bool is_copy = false;
  detail::Device* device = nullptr;
  std::vector<Datum> arguments;
  GraphState source;  ///< The graph with its weights, for the graphs that are derived from it.

  std::vector<int> wrt, of;  ///< Positions in flatten(arguments), and among the result_leaves().
  std::vector<Datum> cotangents;
  mutable std::optional<std::vector<ResultLeaf>> results;  ///< Only their positions, once they are needed.
  mutable std::vector<Type> result_types;                  ///< By ResultLeaf::position.
};

namespace {

void append_names(const Datum& datum, const std::string& name, std::vector<std::string>& names) {
  if (!datum.is_sequence()) return names.push_back(name);
  for (size_t i = 0; i < datum.items().size(); ++i) {
    const Datum& item = datum.items()[i];
    const bool is_entry = datum.kind() == Kind::list && item.kind() == Kind::tuple &&
                          item.items().size() == 2 && item.items()[0].kind() == Kind::string;
    if (is_entry) names.emplace_back();
    append_names(is_entry ? item.items()[1] : item,
                 fmt::format("{}.{}", name, is_entry ? item.items()[0].string() : std::to_string(i)), names);
  }
}

/// Of flatten(arguments). A dict's key has none.
std::vector<std::string> leaf_names(const CallState& call) {
  std::vector<std::string> names;
  for (size_t i = 0; i < call.arguments.size(); ++i)
    append_names(call.arguments[i], call.entry->names[i], names);
  return names;
}

const std::vector<ResultLeaf>& expected_results(const CallState& call) {
  if (call.results) return *call.results;
  const ForkDelay delay;
  const Method& method = call.entry->method;
  std::vector<Datum> nested;
  try {
    const Specialised flat = specialise(*method.graph, call.arguments, fold_pointwise);
    nested = flat.nesting.rebuild(std::vector<Datum>(flat.graph->outputs().size()),
                                  unflatten(call.arguments, flatten(call.arguments)));
    for (const SsaValue* result : flat.graph->outputs()) call.result_types.push_back(result->type);
  } catch (const detail::Error&) {
    // Either control flow depends on data, or the evaluator is about to report the same mistake.
    nested = interpret(*method.graph, copy_data(call.arguments, cpu_device())).results;
    for (const Datum& result : flatten(nested)) call.result_types.push_back(result.type());
    nested = unflatten(nested, std::vector<Datum>(call.result_types.size()));
  }
  return call.results.emplace(result_leaves(method, nested));
}

/// The name of the input that reads the member `name`. If the method does not read it, the call gets a graph
/// of its own with such an input, whose gradient is zero.
std::string member_input(CallState& call, const std::string& name) {
  if (!call.model)
    fail_at(call.callable->location, "cannot differentiate by '{}': there is no such input", name);
  const int position = call.model->find(name);
  const std::vector<int>& sources = call.entry->sources;
  if (const auto read = std::ranges::find(sources, position); read != sources.end())
    return call.entry->names[read - sources.begin()];
  const Member& member = call.model->archive().members[position];
  auto entry = std::make_shared<Model::Entry>(*call.entry);
  const std::shared_ptr<detail::Graph> graph = copy_graph(*entry->method.graph);
  entry->names.push_back(argument_name(*add_member_input(*graph, member, member.value.type())));
  entry->sources.push_back(position);
  entry->method.graph = call.source.graph = graph;
  entry->executor = std::make_shared<Executor>(graph, call.callable->options);
  call.arguments.push_back(call.is_copy ? copy_data({member.value}, *call.device)[0] : member.value);
  call.source.weights.emplace(entry->names.back(), member.value);
  if (!member.is_trained()) call.source.untrained.insert(entry->names.back());
  call.entry = entry;
  return entry->names.back();
}

/// One for each of flatten(results), as the executor takes them.
std::vector<Datum> all_cotangents(const CallState& call, const std::vector<int>& of,
                                  const std::map<int, Tensor>& given) {
  const detail::Graph& graph = *call.entry->method.graph;
  const auto returns_tensor_keys = [](const SsaValue* output) { return has_tensor_keys(output->type); };
  if (of.empty() && given.empty() && std::ranges::none_of(graph.outputs(), returns_tensor_keys)) return {};
  const std::vector<ResultLeaf>& results = expected_results(call);
  const auto position_of = [&](int result) {
    if (result < 0 || result >= std::ssize(results))
      fail_at(call.callable->location, "there is no out{} among {} results", result, results.size());
    return results[result].position;
  };
  std::vector<Datum> cotangents(call.result_types.size(), Scalar(0));
  for (int i = 0; of.empty() && i < std::ssize(results); ++i) cotangents[position_of(i)] = {};
  for (const int result : of) {
    const Type& type = call.result_types[position_of(result)];
    if (!type.is_tensor() || !is_floating(type.tensor.dtype))
      fail_at(graph.end().location, "cannot differentiate out{}: it is {}, not a floating tensor", result,
              to_string(type));
    cotangents[position_of(result)] = {};
  }
  for (const auto& [result, tensor] : given)
    if (Datum& cotangent = cotangents[position_of(result)]; cotangent.is_none())
      cotangent = Access::handle(tensor);
  return cotangents;
}

/// `leaves` are flatten(arguments) from before the call, which may change the lists among them.
CallReport finish_call(const CallState& call, const std::vector<Datum>& leaves, ResultsAndGradients outcome,
                       const Report& counts) {
  CallReport report{counts};
  const Method& method = call.entry->method;
  for (const ResultLeaf& leaf : result_leaves(method, outcome.results))
    report.results.push_back({leaf.key, to_value(leaf.value)});
  for (const Datum& gradient : outcome.gradients) report.gradients.push_back(Access::outer(gradient));
  if (std::ranges::count(counts.written, true) > 0) {
    const std::vector<std::string> names = leaf_names(call);
    for (size_t i = 0; i < counts.written.size(); ++i)
      if (counts.written[i]) report.written.push_back({names[i], to_value(leaves[i])});
  }
  for (size_t i = 0; i < method.assigns.size(); ++i) {
    const std::string& name = call.model->archive().members[method.assigns[i]].name;
    std::erase_if(report.written, [&](const NamedValue& written) { return written.name == name; });
    report.written.push_back({name, to_value(outcome.results[method.result_count() + i])});
  }
  if (!call.is_copy) call.callable->finish(*call.entry, std::move(outcome.results));
  return report;
}

const CallState& bound(const std::unique_ptr<CallState>& state) {
  if (!state) fail("this BoundCall was moved from");
  refuse_while_tracing("a BoundCall");
  return *state;
}

Graph derived_by(const CallState& call, Mode mode) {
  if (call.wrt.empty()) fail("there is nothing to differentiate by: call differentiate() first");
  const ForkDelay delay;
  return derived_graph(derivative_graph(*without_keys(call.source.graph), call.arguments,
                                        {call.wrt, call.of, mode}, call.callable->options),
                       call.source);
}

}  // namespace

}  // namespace detail::api

using detail::Datum, detail::api::Access, detail::api::all_cotangents, detail::api::bound,
    detail::api::CallState, detail::api::derived_by, detail::api::expected_results, detail::api::finish_call,
    detail::api::leaf_names, detail::api::member_input;

BoundCall::BoundCall(const CallState& state) : state_(std::make_unique<CallState>(state)) {}
BoundCall::BoundCall(BoundCall&&) noexcept = default;
BoundCall& BoundCall::operator=(BoundCall&&) noexcept = default;
BoundCall::~BoundCall() = default;

BoundCall::BoundCall(const Function& function, std::span<const Value> arguments)
    : BoundCall(CallState{Access::inner(function)}) {
  CallState& call = *state_;
  const auto binding = detail::api::bind_values(function, arguments, call.arguments);
  call.device = &detail::api::device_for(call.arguments);
  detail::api::Arguments flat{.count = arguments.size()};
  for (const Value& argument : arguments) flat.add(argument);
  call.source = call.callable->graph(flat);
  if (const auto* method = dynamic_cast<const detail::api::ModelMethod*>(call.callable.get())) {
    call.model = &method->model();
    call.entry = std::static_pointer_cast<const detail::Model::Entry>(binding);
    return;
  }
  call.entry = std::make_shared<const detail::Model::Entry>(
      detail::Model::Entry{*binding, {call.source.graph}, detail::api::input_names(*call.source.graph)});
}

std::vector<NamedValue> BoundCall::inputs() const {
  const std::vector<std::string> names = leaf_names(bound(state_));
  const std::vector<Datum> leaves = flatten(state_->arguments);
  std::vector<NamedValue> inputs;
  for (size_t i = 0; i < leaves.size(); ++i)
    if (!names[i].empty()) inputs.push_back({names[i], detail::api::to_value(leaves[i])});
  return inputs;
}

std::vector<ValueType> BoundCall::result_types() const {
  std::vector<ValueType> types;
  for (const detail::ResultLeaf& leaf : expected_results(bound(state_)))
    types.push_back(Access::outer(state_->result_types[leaf.position]));
  return types;
}

std::vector<std::string> BoundCall::differentiate(const std::vector<std::string>& wrt,
                                                  const std::vector<int>& of,
                                                  const std::map<int, Tensor>& cotangents) {
  CallState call = bound(state_);
  const detail::Location& file = call.callable->location;
  if (wrt.empty()) fail_at(file, "there is nothing to differentiate by");
  const detail::ForkDelay delay;
  const auto positions_by_name = [&] {
    std::map<std::string, int> positions;
    int position = 0;
    for (const std::string& name : leaf_names(call)) positions.emplace(name, position++);
    return positions;
  };
  std::map<std::string, int> positions = positions_by_name();
  std::vector<std::string> names;
  for (const std::string& word : wrt)
    names.push_back(positions.contains(word) ? word : member_input(call, word));
  positions = positions_by_name();
  const std::vector<Datum> leaves = flatten(call.arguments);
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  call.wrt.clear();
  for (const std::string& name : names) {
    const auto found = positions.find(name);
    if (found == positions.end() || !is_floating_tensor(leaves[found->second]))
      fail_at(file, "cannot differentiate by '{}': it is {}, not a floating tensor", name,
              found == positions.end() ? "a list" : to_string(leaves[found->second].type()));
    call.wrt.push_back(found->second);
  }
  call.of = of;
  call.cotangents = all_cotangents(call, of, cotangents);
  *state_ = std::move(call);
  return names;
}

BoundCall BoundCall::copy(Device device) const {
  CallState call = bound(state_);
  call.is_copy = true;
  call.device = &Access::inner(device);
  call.arguments = copy_data(call.arguments, *call.device);
  call.cotangents = copy_data(call.cotangents, *call.device);
  return BoundCall(call);
}

CallReport BoundCall::run() const {
  const CallState& call = bound(state_);
  const detail::Executor& executor = *call.entry->executor;
  const std::vector<Datum> leaves = flatten(call.arguments);
  detail::Report counts;
  detail::ResultsAndGradients outcome =
      call.wrt.empty()
          ? detail::ResultsAndGradients{executor.call(call.arguments, *call.device, &counts)}
          : executor.call_with_gradients(call.arguments, call.wrt, call.cotangents, *call.device, &counts);
  return finish_call(call, leaves, std::move(outcome), counts);
}

CallReport BoundCall::interpret() const {
  const CallState& call = bound(state_);
  const detail::Graph& graph = *call.entry->method.graph;
  const std::vector<Datum> leaves = flatten(call.arguments);
  detail::Interpretation outcome =
      call.wrt.empty() ? detail::interpret(graph, call.arguments)
                       : interpret_with_gradients(graph, call.arguments, call.wrt, call.cotangents);
  return finish_call(call, leaves, {std::move(outcome.results), std::move(outcome.gradients)},
                     {{.interpreted = outcome.ops, .scratch_bytes = outcome.peak_bytes}, outcome.written});
}

Explanation BoundCall::explain(DeviceKind kind) const {
  const CallState& call = bound(state_);
  const detail::ForkDelay delay;
  return Access::explain(without_keys(call.entry->executor->shared_graph()), call.arguments, call.wrt,
                         call.callable->options, kind);
}

Graph BoundCall::backward_graph() const { return derived_by(bound(state_), detail::Mode::reverse); }
Graph BoundCall::tangent_graph() const { return derived_by(bound(state_), detail::Mode::forward); }

}  // namespace braze
