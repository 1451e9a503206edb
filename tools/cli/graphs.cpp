// The commands that print or save a graph.

#include <braze/rewriter.h>
#include <strings.h>

#include <utility>

#include "tools/cli/job.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

/// Prints `graph` without --output, writes its text if that ends in `.ir`, and else saves it with its
/// weights.
void write_graph(const Job& job, const Graph& graph) {
  if (!job.source.assigned.empty())
    fmt::print(
        stderr,
        "note: a graph assigns to nothing, so what the method assigns, such as {}, is returned after its "
        "results, and is not kept from call to call\n",
        job.source.assigned[0]);
  // A weight that an option stood in for is saved as the file had it.
  std::map<std::string, Value> all, weights;
  for (const InputInfo& input : job.source.graph.inputs())
    if (input.weight) all.emplace(input.name, *input.weight);
  for (const InputInfo& input : graph.inputs())
    if (input.weight) weights.emplace(input.name, all.at(input.name));

  const std::string& path = job.settings.output;
  const bool is_text = path.empty() || (path.size() >= 3 && strcasecmp(&path[path.size() - 3], ".ir") == 0);
  if (!is_text) return graph.with_weights(weights).save(path);
  if (!weights.empty())
    fmt::print(stderr, "note: text does not hold the weights; -o model.braze saves them too\n");
  write_file(path.empty() ? "-" : path, graph.text());
}

Graph after_stage(Job& job, const Graph& graph, const std::string& stage) {
  Options options = job.settings.options;
  options.default_dtype.reset();  // Loading has applied it wherever it has a say.
  const Arguments arguments = job.inputs.bind(graph, job.source.defaults, Need::types);
  return graph.with_weights(arguments.weights).run_pass(stage, arguments.values, options);
}

void write_derivative(const Settings& settings, Graph (BoundCall::*derive)() const) {
  Job job(settings);
  BoundCall call(job.method, job.arguments(Need::types));
  const std::vector<std::string> wrt = job.wrt(call);
  call.differentiate(wrt, job.of(call));
  write_graph(job, (call.*derive)());
}

void list_passes() {
  for (const bool stages : {false, true}) {
    fmt::print(
        "{}\n",
        stages ? "\nStages of the pipeline. Each needs the inputs' types, and runs the stages before it too:"
               : "Passes, on the graph as it is written:");
    for (const PassInfo& pass : passes())
      if (pass.is_stage == stages) fmt::print("  {:23} {}\n", pass.name, pass.description);
  }
}

/// The file's other tensors are ignored, as those of --inputs are.
void add_weights(Job& job, const std::string& path) {
  const TensorEntries given = load_named_entries(path);
  std::map<std::string, Value> weights;
  for (const InputInfo& input : job.source.graph.inputs()) {
    if (const auto foreign = given.unsupported.find(input.name); foreign != given.unsupported.end())
      throw error_in(path, "the entry '{}' {}", input.name, foreign->second);
    if (!given.tensors.contains(input.name)) continue;
    const Tensor& tensor = given.tensors.at(input.name);
    weights.emplace(input.name, tensor);
    if (!input.weight || !is_archive(job.module)) continue;
    const std::string member = member_named(job.module.members(), input.name).value().name;
    job.module.set(member, tensor);
    weights[input.name] = job.module.get(member);
  }
  if (weights.empty()) throw error_in(path, "no tensor here has the name of an input of the graph");
  job.source.graph = job.source.graph.with_weights(weights);
}

}  // namespace

void trace(const Settings& settings) {
  Job job(settings);
  write_graph(job, after_stage(job, job.source.graph, "specialise"));
}

void grad(const Settings& settings) { write_derivative(settings, &BoundCall::backward_graph); }
void jvp(const Settings& settings) { write_derivative(settings, &BoundCall::tangent_graph); }

void opt(const Settings& settings) {
  if (settings.list) return list_passes();
  if (settings.graph.empty()) throw UsageError("GRAPH is required");
  try {
    for (const std::string& name : settings.passes) pass_named(name);
  } catch (const Error& error) {
    throw UsageError(cause_of(error));
  }
  Job job(settings);
  if (!settings.weights.empty()) add_weights(job, settings.weights);
  Graph graph = job.source.graph;
  if (!settings.rules.empty() || !settings.passes.empty()) graph = job.inputs.annotated(graph);
  for (const std::string& path : settings.rules) {
    const Graph before = std::exchange(graph, Rewriter().add_rule_file(path).run(graph));
    if (graph.text() == before.text())
      fmt::print(stderr, "note: no rule of {} applies\n", display_name(path));
  }
  for (const std::string& name : settings.passes)
    graph = pass_named(name).is_stage ? after_stage(job, graph, name) : graph.run_pass(name);
  write_graph(job, graph);
}

}  // namespace braze::cli
