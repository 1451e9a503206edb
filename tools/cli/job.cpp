#include "tools/cli/job.h"

#include <algorithm>
#include <charconv>

#include "formats/files.h"
#include "runtime/compile/write_out.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cpu/product.h"
#include "runtime/exec/tensor.h"
#include "runtime/reference/evaluator.h"
#include "tools/cli/graph_file.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

/// Control flow may depend on the data, and then even planning runs the graph.
Need need_for(const Graph& graph, Need need) {
  const auto has_blocks = [](const Node& node) { return !node.blocks().empty(); };
  return need == Need::layouts && std::any_of(graph.nodes().begin(), graph.nodes().end(), has_blocks)
             ? Need::values
             : need;
}

Device& open_device(const Settings& settings) {
  if (settings.device == "cpu") return cpu_device();
  return cuda_device(
      settings.device == "cuda" ? 0 : std::stoi(settings.device.substr(settings.device.find(':') + 1)));
}

[[noreturn]] void refuse_without_llvm() {
  try {
    cpu::load_compiler();
  } catch (const Error& error) {
    fail("{}\n--interpret runs the reference evaluator, which needs no LLVM and is much slower",
         error.message());
  }
  bug("LLVM was loaded, though it is not available");
}

/// The words of --wrt, with `parameters` spelt out and a tied parameter under its first name.
std::vector<std::string> expanded_wrt(const Job& job) {
  std::vector<std::string> words;
  for (const std::string& word : job.settings.wrt) {
    const size_t before = words.size();
    for (const auto& [name, position] : job.file.members) {
      const Member& member = job.file.model->archive().members[position];
      if ((word == "parameters" && member.is_trained()) || std::ranges::count(member.aliases, word))
        words.push_back(name);
    }
    const Weights& weights = job.file.weights;
    if (word == "parameters" && !std::ranges::count(job.arguments.names, word))
      for (const auto& [name, tensor] : weights)
        if (is_floating(tensor.dtype()) && !weights.untrained.contains(name)) words.push_back(name);
    if (words.size() > before) continue;
    if (word == "parameters" && (job.file.model || !weights.empty()) &&
        !std::ranges::count(job.arguments.names, word)) {
      if (job.settings.wrt.size() > 1) continue;
      fail_at(in_file(display_name(job.settings.graph)),
              "--wrt parameters: the method reads no parameter that requires a gradient; one that was saved "
              "with requires_grad=False must be named");
    }
    words.push_back(word);
  }
  return words;
}

/// Makes the lists in `copy` one wherever they are one in `original`, which has the same nesting.
void share_lists(const std::vector<Datum>& original, std::vector<Datum>& copy,
                 std::map<const std::vector<Datum>*, Datum>& seen) {
  for (size_t i = 0; i < original.size(); ++i) {
    if (!original[i].is_sequence()) continue;
    if (const auto [first, is_new] = seen.emplace(&original[i].items(), copy[i]); is_new)
      share_lists(original[i].items(), copy[i].items(), seen);
    else
      copy[i] = first->second;
  }
}

/// `data` on `device`, with its lists and tensors sharing memory as they did. The first `always` leaves are
/// copied even if they are there.
std::vector<Datum> copied_to(Device& device, const std::vector<Datum>& data, size_t always) {
  std::vector<Datum> leaves = flatten(data);
  std::map<const Storage*, Tensor> copies;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].is_tensor() || (i >= always && &Tensor::device_of(leaves[i]) == &device)) continue;
    const Tensor tensor(leaves[i]);
    auto copy = copies.find(tensor.storage().get());
    if (copy == copies.end()) copy = copies.emplace(tensor.storage().get(), tensor.copy_to(device)).first;
    leaves[i] = copy->second.view(tensor.sizes(), tensor.strides(), tensor.offset() - copy->second.offset());
  }
  std::vector<Datum> copied = unflatten(data, leaves);
  std::map<const std::vector<Datum>*, Datum> seen;
  share_lists(data, copied, seen);
  return copied;
}

}  // namespace

Job::Job(const Settings& settings, Need need, Keys keys)
    : settings(settings),
      file(read_graph(settings,
                      need == Need::values && !settings.interpret ? open_device(settings) : cpu_device(),
                      keys)),
      graph(std::move(file.graph)),
      inputs(settings, file),
      arguments(inputs.bind(*graph, need_for(*graph, need))) {}

std::vector<int> Job::wrt() const {
  const std::vector<Datum> leaves = flatten(arguments.data);
  const std::vector<std::string>& names = arguments.names;
  std::vector<int> positions;
  for (const std::string& word : expanded_wrt(*this)) {
    const auto found = std::find(names.begin(), names.end(), word.substr(word.starts_with('%') ? 1 : 0));
    if (found == names.end())
      throw UsageError(
          fmt::format("--wrt {}: the graph has no such input; its inputs are: {}", word, joined(names, 40)));
    const auto position = static_cast<int>(found - names.begin());
    if (!is_floating_tensor(leaves[position]))
      fail_at(in_file(display_name(settings.graph)),
              "cannot differentiate by '{}': it is {}, not a floating tensor", word,
              to_string(leaves[position].type()));
    if (std::find(positions.begin(), positions.end(), position) == positions.end())
      positions.push_back(position);
  }
  for (int i = 0, own = settings.wrt.empty() ? static_cast<int>(own_leaves()) : 0; i < own; ++i)
    if (is_floating_tensor(leaves[i])) positions.push_back(i);
  if (positions.empty())
    fail_at(in_file(display_name(settings.graph)),
            "there is nothing to differentiate by: no input is a floating tensor{}",
            file.model ? "; --wrt parameters takes the model's" : "");
  return positions;
}

std::vector<int> Job::of() const {
  if (settings.of.empty()) return {};
  const std::vector<Type> results = result_types();
  std::vector<int> positions;
  for (const std::string& word : settings.of) {
    int position = -1;
    const char* const end = word.data() + word.size();
    const char* const stop =
        std::from_chars(word.data() + (word.starts_with("out") ? 3 : 0), end, position).ptr;
    if (stop != end || position < 0 || position >= results.size())
      throw UsageError(fmt::format("--of {}: the graph has {}, counted from out0", word,
                                   counted(results.size(), "result")));
    if (!results[position].is_tensor() || !is_floating(results[position].tensor.dtype))
      fail_at(graph->end().location, "cannot differentiate out{}: it is {}, not a floating tensor", position,
              to_string(results[position]));
    if (std::find(positions.begin(), positions.end(), position) == positions.end())
      positions.push_back(position);
  }
  return positions;
}

std::vector<Type> Job::result_types() const {
  std::vector<Type> types;
  try {
    const auto specialised = lower_through(Stage::specialise, *graph, arguments.data, settings.options);
    for (const SsaValue* result : specialised->outputs()) types.push_back(result->type);
  } catch (const Error&) {
    // Either control flow depends on data, or the evaluator is about to report the same mistake.
    for (const Datum& result : flatten(interpret(*graph, copied_arguments()).results))
      types.push_back(result.type());
  }
  return types;
}

size_t Job::own_leaves() const {
  const auto members = static_cast<ptrdiff_t>(file.members.size());
  return flatten({arguments.data.begin(), arguments.data.end() - members}).size();
}

std::vector<Datum> Job::arguments_on(Device& device) const {
  return copied_to(device, arguments.data, own_leaves());
}

std::vector<Datum> Job::copied_arguments() const { return copied_to(cpu_device(), arguments.data, SIZE_MAX); }

std::vector<Explanation> Job::plan(bool for_gpu) const {
  const Progress progress("planning");
  return detail::explain(*graph, arguments.data, for_gpu ? cuda_machine : cpu_machine, settings.options,
                         settings.grad ? std::optional(wrt()) : std::nullopt);
}

Caller::Caller(const Job& job, bool interpret)
    : interpret_(interpret),
      grad_(job.settings.grad),
      device_(interpret ? cpu_device() : open_device(job.settings)),
      function_(job.graph, job.settings.options),
      wrt_(grad_ ? job.wrt() : std::vector<int>()) {
  if (job.settings.interpret && job.settings.device != "cpu")
    throw UsageError("--interpret runs only on the CPU");
  if (!interpret && device_.is_host() && !cpu::jit_available()) refuse_without_llvm();
  cpu::set_threads(job.settings.threads);
}

ResultsAndGradients Caller::call(const std::vector<Datum>& arguments, const std::vector<Datum>& cotangents,
                                 Report* report) const {
  if (!interpret_ && grad_)
    return function_.call_with_gradients(arguments, wrt_, cotangents, device_, report);
  if (!interpret_) return {function_.call(arguments, device_, report)};
  Interpretation outcome = grad_ ? interpret_with_gradients(function_.graph(), arguments, wrt_, cotangents)
                                 : interpret(function_.graph(), arguments);
  if (report) {
    report->interpreted = outcome.ops;
    report->scratch_bytes = outcome.peak_bytes;
    report->written = std::move(outcome.written);
  }
  return {std::move(outcome.results), std::move(outcome.gradients)};
}

void Caller::announce_fallback(const Report& report) const {
  if (!device_.is_host() || report.library_calls == 0) return;
  if (const Component onednn = cpu::onednn_component(); !onednn.found)
    fmt::print(stderr, "note: oneDNN is missing: {}\n", onednn.detail);
}

}  // namespace braze::detail::cli
