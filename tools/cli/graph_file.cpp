#include "tools/cli/graph_file.h"

#include <algorithm>

#include "api/module/state.h"
#include "api/module/weights.h"
#include "formats/files.h"
#include "formats/suffixes.h"
#include "formats/tensor_file.h"
#include "ir/ops/default_dtype.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/exec/tensor.h"
#include "tools/cli/inputs.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

void note_kept(const std::vector<std::string>& kept) {
  if (!kept.empty())
    fmt::print(stderr, "note: --state has no {}; the model keeps its own\n", joined(kept, 8));
}

Weights with_state(const Weights& weights, const Settings& settings) {
  const std::map<std::string, Tensor> tensors = load_weights(weights);
  std::vector<Member> members = as_members(tensors);
  note_kept(load_state(members, cpu_device(), settings.states, settings.allow_missing).kept);
  return store_weights(tensors, weights.untrained);
}

/// Gives members the values that options name them for. An argument of the method keeps its own name, and a
/// member that has the same is `self.NAME`.
void set_members(GraphFile& file, const Settings& settings) {
  Model& model = *file.model;
  const auto member_of = [&](const std::string& word) {
    std::string name = word.substr(0, word.find('='));
    if (name == word) return -1;
    const Method& method = model.entry(settings.method)->method;
    for (size_t i = 0; i < method.argument_count(); ++i)
      if (method.graph->input(i)->name == name) return -1;
    const std::string bare = name.starts_with("self.") ? name.substr(name.find('.') + 1) : name;
    const auto is_named = [&](const Member& m) {
      return m.name == bare || std::ranges::count(m.aliases, bare);
    };
    if (std::ranges::none_of(model.archive().members, is_named)) return -1;
    file.changed.insert(std::move(name));
    return model.find(bare);
  };
  for (const std::string& word : settings.input_files)
    if (const int member = member_of(word); member >= 0)
      model.set(member, Tensor::from_host(load_one_tensor(word.substr(word.find('=') + 1),
                                                          model.archive().members[member].name)));
  // A module's mode reaches all below it, so inner ones come last.
  std::multimap<ptrdiff_t, std::string> by_depth;
  for (const std::string& word : settings.values)
    by_depth.emplace(std::ranges::count(word.substr(0, word.find('=')), '.') - word.starts_with("self."),
                     word);
  for (const auto& [depth, word] : by_depth)
    if (const int member = member_of(word); member >= 0) {
      const Datum& present = model.peek(member);
      model.set(member, parse_value(word.substr(0, word.find('=')), word.substr(word.find('=') + 1),
                                    present.is_none() ? Type() : present.type()));
    }
}

GraphFile read_model(std::unique_ptr<Archive> archive, const Settings& settings, Device& device, Keys keys) {
  GraphFile file;
  Progress progress("loading " + archive->name);
  const auto show = [&](size_t done, size_t total) { progress.set_fraction(1.0 * done / total); };
  file.model = std::make_unique<Model>(std::move(archive), device, settings.options, show);
  if (settings.training) file.model->train(*settings.training);
  if (!settings.states.empty()) note_kept(file.model->load_state(settings.states, settings.allow_missing));
  set_members(file, settings);
  file.entry = file.model->entry(settings.method);

  const Method& method = file.entry->method;
  file.graph = copy_graph(*method.graph);
  file.keys = ResultKeys(method, *file.graph, keys == Keys::kept);
  for (size_t i = 0; i < file.graph->input_count(); ++i) {
    const std::string name = argument_name(*file.graph->input(i));
    if (i >= method.argument_count())
      file.members[name] = method.reads[i - method.argument_count()];
    else if (method.defaults[i])
      file.defaults[name] = *method.defaults[i];
  }
  return file;
}

}  // namespace

GraphFile read_graph(const Settings& settings, Device& device, Keys keys) {
  if (is_archive_file(settings.graph))
    return read_model(open_archive(settings.graph), settings, device, keys);
  std::string bytes = read_file(settings.graph);
  const std::string name = display_name(settings.graph);
  if (is_archive(bytes)) return read_model(parse_archive(std::move(bytes), name), settings, device, keys);
  if (settings.method != Settings().method || settings.training || !settings.extra.empty())
    throw UsageError("--method, --train, --eval and --extra are for a .pt or .pt2 archive");
  if (!is_saved_graph(bytes) && (!settings.states.empty() || !settings.save_state.empty()))
    throw UsageError("--state and --save-state are for an archive or a saved graph; text holds no weights");
  SavedGraph saved =
      is_saved_graph(bytes) ? parse_saved_graph(bytes, name) : SavedGraph{parse_graph(bytes, name)};
  if (settings.options.default_dtype) set_default_dtype(*saved.graph, *settings.options.default_dtype);
  if (!settings.states.empty()) saved.weights = with_state(saved.weights, settings);
  return {std::move(saved.graph), std::move(saved.weights)};
}

void write_graph(const std::string& path, const Graph& graph, const GraphFile& file) {
  const bool as_text = path.empty() || has_suffix(path, ".ir");
  const std::map<std::string, Tensor> weights = load_weights(as_text ? Weights() : file.weights);
  std::map<std::string, Tensor> kept;
  std::set<std::string> untrained = file.weights.untrained;
  bool has_weights = false;
  for (const SsaValue* input : graph.inputs()) {
    const std::string name = argument_name(*input);
    const auto member = file.members.find(name);
    has_weights |= member != file.members.end() || file.weights.contains(name);
    if (weights.contains(name)) kept.emplace(name, weights.at(name));
    if (member == file.members.end() || as_text) continue;
    if (!file.model->archive().members[member->second].is_trained()) untrained.insert(name);
    const Datum& value = file.model->peek(member->second);
    if (value.is_tensor()) kept.emplace(name, Tensor(value));
    if (value.is_number())
      kept.emplace(name, Tensor::from_host(HostTensor::of(value.number(), value.number().dtype())));
  }
  if (file.model && !file.entry->method.assigns.empty())
    fmt::print(
        stderr,
        "note: a graph assigns to nothing, so what the method assigns, such as {}, is returned after its "
        "results, and is not kept from call to call\n",
        file.model->archive().members[file.entry->method.assigns[0]].name);
  if (!as_text) return save_graph(path, graph, store_weights(kept, std::move(untrained)));
  if (has_weights)
    fmt::print(stderr, "note: text does not hold the weights; -o model.braze saves them too\n");
  write_file(path.empty() ? "-" : path, to_string(graph));
}

}  // namespace braze::detail::cli
