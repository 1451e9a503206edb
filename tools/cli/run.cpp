#include <algorithm>
#include <cmath>

#include "api/module/state.h"
#include "formats/files.h"
#include "runtime/exec/faults.h"
#include "runtime/exec/random.h"
#include "runtime/exec/tensor.h"
#include "tools/cli/job.h"
#include "tools/cli/progress.h"
#include "tools/cli/results.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

/// One entry for each flattened result: the file's `cotangent.outN`, None for ones, or 0 to leave it out.
std::vector<Datum> cotangents(const Job& job, Device& device) {
  if (!job.settings.grad) return {};
  const std::vector<int> of = job.of();
  std::vector<Datum> weights(of.empty() && !job.inputs.has_cotangents() ? 0 : job.result_types().size());
  for (int i = 0; i < weights.size(); ++i) {
    if (!of.empty() && std::find(of.begin(), of.end(), i) == of.end())
      weights[i] = Scalar(0);
    else if (const auto given = job.inputs.tensor(fmt::format("cotangent.out{}", i)))
      weights[i] = Tensor::from_host(*given, device);
  }
  return weights;
}

struct Execution {
  Results results;
  std::vector<Datum> inputs;  ///< The flattened arguments, with what the call wrote to them.
};

/// The results, then the arguments that were written or assigned to, then the gradients. With `copies` of the
/// arguments this is the reference evaluator's second opinion, which leaves a model's state alone.
Execution execute(const Job& job, const std::optional<std::vector<Datum>>& copies, Report& report) {
  const Caller caller(job, copies || job.settings.interpret);
  const Progress progress(copies || job.settings.interpret ? "evaluating" : "compiling and running");
  const std::vector<Datum> arguments = copies ? *copies : job.arguments_on(caller.device());
  const std::vector<Datum> inputs = flatten(arguments);  // The call may change the lists among them.
  const std::vector<Datum> weights = cotangents(job, caller.device());
  set_seed(job.settings.seed);
  const ResultsAndGradients outcome = caller.call(arguments, weights, &report);
  caller.device().synchronize();
  throw_pending_fault(caller.device());
  caller.announce_fallback(report);

  Results results;
  const auto add = [&](const std::string& name, const Datum& datum, const std::string& key = {}) {
    if (datum.is_tensor()) results.push_back({name, Tensor(datum).to_host(), key});
    if (datum.is_number())
      results.push_back({name, HostTensor::of(datum.number(), datum.number().dtype()), key});
  };
  const std::vector<int> assigns = job.file.model ? job.file.entry->method.assigns : std::vector<int>();
  const auto assigned = outcome.results.end() - job.file.keys.has_output() - std::ssize(assigns);
  const std::vector<Datum> outputs = flatten({outcome.results.begin(), assigned});
  const std::vector<std::string> keys = job.file.model
                                            ? job.file.keys.of(outcome.results[0], outcome.results.back())
                                            : std::vector<std::string>(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) add(fmt::format("out{}", i), outputs[i], keys[i]);
  for (size_t i = 0; i < report.written.size(); ++i)
    if (report.written[i]) add(job.arguments.names[i], inputs[i]);
  for (int i = 0; i < std::ssize(assigns); ++i) {
    const std::string& name = job.file.model->archive().members[assigns[i]].name;
    std::erase_if(results, [&](const auto& result) { return result.name == name; });
    add(name, assigned[i]);
  }
  if (job.file.model && !copies)
    job.file.model->finish(*job.file.entry, arguments, outcome.results, report.written);
  if (job.settings.grad) {
    const std::vector<int> wrt = job.wrt();
    for (size_t i = 0; i < wrt.size(); ++i) add("grad." + job.arguments.names[wrt[i]], outcome.gradients[i]);
  }
  return {std::move(results), inputs};
}

NamedTensors state_after(const Job& job, const std::vector<Datum>& inputs) {
  if (job.file.model) return job.file.model->state();
  NamedTensors state(job.file.weights.begin(), job.file.weights.end());
  for (size_t i = 0; i < inputs.size(); ++i)
    if (const auto weight = state.find(job.arguments.names[i]);
        weight != state.end() && inputs[i].is_tensor())
      weight->second = Tensor(inputs[i]).to_host();
  return state;
}

/// Without --grad, a file's gradients are not asked for.
Results read_expected(const Settings& settings) {
  const TensorFile file = load_tensor_file(settings.expect);
  check_supported(file, settings.expect);
  Results expected;
  for (const auto& [name, tensor] : file.tensors)
    if (settings.grad || !name.starts_with("grad."))
      expected.push_back({name.empty() ? "out0" : name, tensor});
  if (expected.empty())
    fail_at(in_file(display_name(settings.expect)), "the file holds no results to compare with");
  return expected;
}

std::string encode(const Results& results, const std::string& path) {
  NamedTensors tensors;
  for (const auto& [name, tensor, key] : results)
    if (!tensors.emplace(name, tensor).second)
      fail_at(in_file(path),
              "a result and an input that was written to are both named '{}'; rename the input", name);
  return encode_tensor_file(tensors, path);
}

std::string to_json(const Report& report) {
  return fmt::format(R"({{"kernels": {}, "library_calls": {}, "interpreted": {}, "plans": {}, )"
                     R"("scratch_bytes": {}, "compile_ms": {:.3f}}})"
                     "\n",
                     report.kernels, report.library_calls, report.interpreted, report.plans_made,
                     report.scratch_bytes, report.compile_ms);
}

}  // namespace

void run(const Settings& settings) {
  if (settings.tolerance && !(*settings.tolerance >= 0)) throw UsageError("--tolerance must not be negative");
  const Job job(settings, Need::values, Keys::kept);
  const Results expected = settings.expect.empty() ? Results() : read_expected(settings);
  if (!job.arguments.random.empty())
    fmt::print(stderr, "note: random values (--seed {}) for {}\n", settings.seed,
               joined(job.arguments.random, 8));

  Report report;
  const auto copies = settings.verify ? std::optional(job.copied_arguments()) : std::nullopt;
  const Execution execution = execute(job, std::nullopt, report);
  const Results& results = execution.results;
  // The files may be standard output itself.
  std::FILE* const terminal =
      settings.output.empty() && settings.report.empty() && settings.save_state != "-" ? stdout : stderr;
  if (settings.output.empty()) {
    fmt::print(terminal, "{}", summary(results));
    if (!settings.interpret)
      fmt::print(terminal, "{} and {} on {}\n", counted(report.kernels, "kernel"),
                 counted(report.library_calls, "library call"), settings.device);
  }
  const auto check = [&](const Results& wanted, const std::string& source) {
    const double error = compare(results, wanted, settings.tolerance, source);
    fmt::print(terminal, "verified {} against {}; largest error {:.2g}\n", counted(wanted.size(), "tensor"),
               source, error);
  };
  if (Report unused; settings.verify) check(execute(job, copies, unused).results, "the reference evaluator");
  if (!expected.empty()) check(expected, display_name(settings.expect));

  std::optional<PendingFile> output_file, report_file, state_file;
  if (!settings.output.empty()) output_file.emplace(settings.output, encode(results, settings.output));
  if (!settings.report.empty()) report_file.emplace(settings.report, to_json(report));
  if (!settings.save_state.empty())
    state_file.emplace(settings.save_state,
                       encode_state(state_after(job, execution.inputs), settings.save_state));
  if (state_file) state_file->commit();
  if (report_file) report_file->commit();
  if (output_file) output_file->commit();
}

}  // namespace braze::detail::cli
