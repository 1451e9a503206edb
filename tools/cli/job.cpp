#include "tools/cli/job.h"

#include <braze/runtime.h>

#include <algorithm>
#include <charconv>

#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

Module load_module(const Settings& settings, Device device) {
  Progress progress("loading " + display_name(settings.graph));
  const Module module = load(settings.graph, device, settings.options,
                             [&](size_t done, size_t total) { progress.set_fraction(1.0 * done / total); });
  if (!is_archive(module) &&
      (settings.method != Settings().method || settings.training || !settings.extra.empty()))
    throw UsageError("--method, --train, --eval and --extra are for a .pt or .pt2 archive");
  if (module.format() == "graph text" && (!settings.states.empty() || !settings.save_state.empty()))
    throw UsageError("--state and --save-state are for an archive or a saved graph; text holds no weights");
  if (settings.training) module.train(*settings.training);
  if (settings.states.empty()) return module;
  const std::vector<std::string> kept = module.load_state_shards(settings.states, {settings.allow_missing});
  if (!kept.empty())
    fmt::print(stderr, "note: --state has no {}; the model keeps its own\n", joined(kept, 8));
  return module;
}

}  // namespace

Job::Job(const Settings& settings, Device device)
    : settings(settings),
      module(load_module(settings, device)),
      inputs(settings, module, device),
      method(module.method(settings.method)),
      source(method.source()) {}

std::vector<Value> Job::arguments(Need need) {
  Arguments bound = inputs.bind(source.graph, source.defaults, need);
  for (const auto& [name, value] : bound.weights) module.replace(name, value);
  return std::move(bound.values);
}

std::vector<std::string> Job::wrt(const BoundCall& call) const {
  std::set<std::string> weights, trained;
  for (const InputInfo& input : source.graph.inputs()) {
    if (input.weight) weights.insert(input.name);
    if (input.is_trained) trained.insert(input.name);
  }
  std::vector<std::string> names, spellings, chosen;
  bool has_reached_members = false;
  for (const auto& [name, value] : call.inputs()) {
    names.push_back(name);
    spellings.push_back(inputs.spelling(name));
    // An archive's members follow its arguments, and a list among them has its items below its name.
    for (size_t end = 0; is_archive(module) && end != std::string::npos;)
      has_reached_members |= weights.contains(name.substr(0, end = name.find('.', end + 1)));
    if (settings.wrt.empty() && !has_reached_members && is_floating(ValueType::of(value)))
      chosen.push_back(name);
  }
  const std::vector<MemberInfo> members = module.members();
  for (const std::string& word : settings.wrt) {
    const std::string name = word.substr(word.starts_with('%') ? 1 : 0);
    if (const auto found = std::ranges::find(spellings, name); found != spellings.end()) {
      chosen.push_back(names[found - spellings.begin()]);
    } else if (const auto member = member_named(members, name);
               member && member->value.kind() == Value::Kind::tensor) {
      chosen.push_back(member->name);
    } else if (word == "parameters" && (is_archive(module) || !weights.empty())) {
      chosen.insert(chosen.end(), trained.begin(), trained.end());
      if (trained.empty() && settings.wrt.size() == 1)
        throw error_in(
            settings.graph,
            "--wrt parameters: the method reads no parameter that requires a gradient; one that was "
            "saved with requires_grad=False must be named");
    } else {
      throw UsageError(fmt::format("--wrt {}: the graph has no such input; its inputs are: {}", word,
                                   joined(spellings, 40)));
    }
  }
  if (chosen.empty())
    throw error_in(settings.graph, "there is nothing to differentiate by: no input is a floating tensor{}",
                   is_archive(module) ? "; --wrt parameters takes the model's" : "");
  return chosen;
}

std::vector<int> Job::of(const BoundCall& call) const {
  std::vector<int> positions;
  for (const std::string& word : settings.of) {
    const int64_t count = std::ssize(call.result_types());
    int position = -1;
    const char* const end = word.data() + word.size();
    const char* const stop =
        std::from_chars(word.data() + (word.starts_with("out") ? 3 : 0), end, position).ptr;
    if (stop != end || position < 0 || position >= count)
      throw UsageError(
          fmt::format("--of {}: the graph has {}, counted from out0", word, counted(count, "result")));
    if (std::ranges::count(positions, position) == 0) positions.push_back(position);
  }
  return positions;
}

Device device_to_run(const Settings& settings) {
  if (settings.interpret || settings.device == "cpu") return {};
  return Device::cuda(
      settings.device == "cuda" ? 0 : std::stoi(settings.device.substr(settings.device.find(':') + 1)));
}

void prepare_to_run(const Settings& settings) {
  if (settings.interpret && settings.device != "cpu") throw UsageError("--interpret runs only on the CPU");
  set_threads(settings.threads);
  if (settings.interpret || settings.device != "cpu" || has_compiler(DeviceKind::cpu)) return;
  try {
    load_compiler(DeviceKind::cpu);
  } catch (const Error& error) {
    throw error_in({}, "{}\n--interpret runs the reference evaluator, which needs no LLVM and is much slower",
                   cause_of(error));
  }
}

void announce_fallback(const Settings& settings, const CallReport& report) {
  if (settings.device != "cpu" || report.library_calls == 0) return;
  for (const Component& component : components(DeviceKind::cpu))
    if (component.name == "oneDNN" && !component.found)
      fmt::print(stderr, "note: oneDNN is missing: {}\n", component.detail);
}

}  // namespace braze::cli
