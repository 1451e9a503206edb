#include <braze/graph.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ostream>

#include "api/module/model.h"
#include "api/module/weights.h"
#include "formats/files.h"
#include "fuser/passes/registry.h"
#include "ir/base/spelling.h"
#include "ir/ops/verifier.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/write_out.h"

namespace braze {
namespace {

using detail::api::Access, detail::api::derived_graph, detail::api::GraphState, detail::api::input_names;

/// In the order of detail::Stage.
constexpr std::pair<const char*, const char*> stages[] = {
    {"specialise", "fold size arithmetic, known branches and short loops; type every value"},
    {"decompose", "specialise, then rewrite every op in primitives"},
    {"functionalise", "decompose, then turn writes into values and final write-backs"},
    {"simplify", "functionalise, then merge equal values, fold constants and drop dead code"},
    {"fuse", "simplify, then group primitives into kernels"},
};

/// Whether a node is a guard that only says that an input is a tensor or a number, as its annotation does.
bool restates_signature(const detail::Node& node) {
  return node.kind == detail::kinds::guard &&
         (node.attributes.empty() || node.attribute<std::string>("number"));
}

void collect_ops(const detail::Block& block, std::vector<std::string>& ops) {
  for (const detail::Node& node : block.nodes()) {
    if (!restates_signature(node)) ops.push_back(node.kind);
    for (const auto& inner : node.blocks()) collect_ops(*inner, ops);
  }
}

size_t input_position(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) detail::fail("the graph has no input '{}'", name);
  return found - names.begin();
}

}  // namespace

std::vector<std::string> detail::api::input_names(const detail::Graph& graph) {
  std::set<std::string> taken;
  for (const SsaValue* input : graph.inputs())
    if (argument_name(*input) == input->name) taken.insert(input->name);
  std::vector<std::string> names;
  for (const SsaValue* input : graph.inputs()) {
    const std::string stem = argument_name(*input);
    names.push_back(taken.insert(stem).second ? stem : input->name);
  }
  return names;
}

std::string detail::api::place_of(const Location& location) {
  return location.source ? fmt::format("{}:{}:{}", location.source->name, location.line, location.column)
                         : "";
}

Graph detail::api::derived_graph(std::shared_ptr<const detail::Graph> graph, const GraphState& original) {
  GraphState state{std::move(graph), {}, original.untrained};
  for (const std::string& name : input_names(*state.graph))
    if (const auto weight = original.weights.find(name); weight != original.weights.end())
      state.weights.insert(*weight);
  return Access::outer(std::move(state));
}

Graph Graph::parse(std::string_view text, const std::string& name) {
  return Access::outer(GraphState{detail::parse_graph(text, name)});
}

std::string Graph::text() const { return detail::to_string(*Access::inner(*this).graph); }

void Graph::save(const std::string& path) const {
  detail::check_graph_suffix(path);
  const GraphState& state = Access::inner(*this);
  if (!detail::has_suffix(path, ".ir")) return detail::save_graph(path, *state.graph, stored_weights(state));
  if (!state.weights.empty())
    detail::fail_at(detail::in_file(path), "text cannot hold this graph's weights; save it as a .braze file");
  detail::write_file(path, text());
}

std::vector<std::string> Graph::ops() const {
  std::vector<std::string> found;
  collect_ops(*Access::inner(*this).graph, found);
  return found;
}

std::vector<InputInfo> Graph::inputs() const {
  const auto& [graph, weights, untrained] = Access::inner(*this);
  std::vector<InputInfo> inputs;
  for (const std::string& name : input_names(*graph)) {
    const detail::SsaValue& input = *graph->input(inputs.size());
    inputs.push_back({name, input.name, Access::outer(input.type), !input.uses().empty()});
    if (!weights.contains(name)) continue;
    inputs.back().weight = detail::api::to_value(weights.at(name));
    inputs.back().is_trained = is_floating_tensor(weights.at(name)) && !untrained.contains(name);
  }
  return inputs;
}

Error Graph::input_error(const std::string& name, const std::string& message) const {
  const detail::Graph& graph = *Access::inner(*this).graph;
  return Error(
      detail::Error(message, location_of(*graph.input(input_position(input_names(graph), name)))).what());
}

Graph Graph::with_weights(const std::map<std::string, Value>& weights) const {
  GraphState state = Access::inner(*this);
  const std::vector<std::string> names = input_names(*state.graph);
  for (const auto& [name, value] : weights)
    state.weights[names[input_position(names, name)]] = detail::api::to_datum(value);
  return Access::outer(std::move(state));
}

Graph Graph::with_input_types(const std::map<std::string, ValueType>& types) const {
  std::unique_ptr<detail::Graph> copy = detail::copy_graph(*Access::inner(*this).graph);
  const std::vector<std::string> names = input_names(*copy);
  for (const auto& [name, type] : types) copy->input(input_position(names, name))->type = Access::inner(type);
  return derived_graph(std::move(copy), *state_);
}

Graph Graph::run_pass(const std::string& name, const std::vector<Value>& arguments,
                      const Options& options) const {
  const detail::ForkDelay delay;
  std::unique_ptr<detail::Graph> result;
  if (pass_named(name).is_stage) {
    const Options chosen = detail::api::checked_options(options);
    detail::Model model(Access::inner(*this), detail::cpu_device(), chosen);
    const auto entry = model.entry("forward");
    result = lower_through(
        static_cast<detail::Stage>(std::ranges::find(stages, name, [](auto stage) { return stage.first; }) -
                                   stages),
        *entry->method.graph, model.with_state(*entry, detail::api::to_data(arguments)), chosen);
  } else {
    result = detail::copy_graph(*Access::inner(*this).graph);
    std::ranges::find(detail::named_passes(), name, &detail::NamedPass::name)->run(*result);
  }
  detail::verify(*result);
  return derived_graph(std::move(result), *state_);
}

std::vector<PassInfo> passes() {
  std::vector<PassInfo> all;
  for (const detail::NamedPass& pass : detail::named_passes())
    all.push_back({std::string(pass.name), std::string(pass.description)});
  for (const auto& [name, description] : stages) all.push_back({name, description, true});
  return all;
}

PassInfo pass_named(const std::string& name) {
  std::vector<std::string> names;
  for (const PassInfo& pass : passes())
    if (names.emplace_back(pass.name) == name) return pass;
  const auto distance = [&](const std::string& other) { return detail::edit_distance(name, other); };
  const std::string nearest = std::ranges::min(names, {}, distance);
  if (3 * distance(nearest) <= nearest.size())
    detail::fail("unknown pass '{}'; did you mean '{}'?", name, nearest);
  detail::fail("unknown pass '{}'; the passes are {}", name, fmt::join(names, ", "));
}

std::ostream& operator<<(std::ostream& stream, const Graph& graph) { return stream << graph.text(); }

}  // namespace braze
