#include <algorithm>

#include "formats/files.h"
#include "fuser/passes/registry.h"
#include "fuser/passes/rule_set.h"
#include "ir/ops/verifier.h"
#include "runtime/compile/write_out.h"
#include "runtime/exec/tensor.h"
#include "tools/cli/graph_file.h"
#include "tools/cli/inputs.h"

namespace braze::detail::cli {
namespace {

void list_passes() {
  fmt::print("Passes, on the graph as it is written:\n");
  for (const NamedPass& pass : named_passes()) fmt::print("  {:23} {}\n", pass.name, pass.description);
  fmt::print("\nStages of the pipeline. Each needs the inputs' types, and runs the stages before it too:\n");
  for (const StageName& stage : stages()) fmt::print("  {:23} {}\n", stage.name, stage.description);
}

const StageName* find_stage(std::string_view name) {
  const auto found = std::find_if(stages().begin(), stages().end(),
                                  [&](const StageName& stage) { return stage.name == name; });
  return found == stages().end() ? nullptr : &*found;
}

void check_names(const std::vector<std::string>& names) {
  std::vector<std::string_view> stage_names;
  for (const StageName& stage : stages()) stage_names.push_back(stage.name);
  for (const std::string& name : names)
    if (!find_pass(name) && !find_stage(name)) throw UsageError(unknown_pass_message(name, stage_names));
}

/// The file's other tensors are ignored, as those of --inputs are.
void add_weights(GraphFile& file, const std::string& path) {
  const TensorFile given = load_named_tensors(path);
  bool any = false;
  for (const SsaValue* input : file.graph->inputs()) {
    const std::string name = argument_name(*input);
    if (const auto foreign = given.unsupported.find(name); foreign != given.unsupported.end())
      fail_at(in_file(display_name(path)), "the entry '{}' {}", name, foreign->second);
    if (const auto weight = given.tensors.find(name); weight != given.tensors.end()) {
      if (file.members.contains(name))
        file.model->set(file.members.at(name), Tensor::from_host(weight->second));
      else
        file.weights.insert_or_assign(name, weight->second);
      file.weights.views.erase(name);
      any = true;
    }
  }
  if (!any) fail_at(in_file(display_name(path)), "no tensor here has the name of an input of the graph");
}

}  // namespace

void opt(const Settings& settings) {
  if (settings.list) return list_passes();
  if (settings.graph.empty()) throw UsageError("GRAPH is required");
  check_names(settings.passes);
  GraphFile file = read_graph(settings);
  if (!settings.weights.empty()) add_weights(file, settings.weights);
  const Inputs inputs(settings, file);
  if (!settings.rules.empty() || !settings.passes.empty()) inputs.annotate(*file.graph);
  for (const std::string& path : settings.rules) {
    if (!RuleSet().add_rules(read_file(path), display_name(path)).run(*file.graph))
      fmt::print(stderr, "note: no rule of {} applies\n", display_name(path));
    verify(*file.graph);
  }
  for (const std::string& name : settings.passes) {
    if (const NamedPass* pass = find_pass(name))
      pass->run(*file.graph);
    else
      file.graph = lower_through(find_stage(name)->stage, *file.graph,
                                 inputs.bind(*file.graph, Need::types).data, settings.options);
    verify(*file.graph);
  }
  write_graph(settings.output, *file.graph, file);
}

}  // namespace braze::detail::cli
