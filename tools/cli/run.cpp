#include <braze/testing.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

struct Result {
  std::string name;
  Tensor tensor;
  std::string key = {};  ///< Under which a dict held it.
};

using Results = std::vector<Result>;

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
std::string contents(const Tensor& tensor) {
  constexpr int64_t most_listed = 8, head = 3;
  const std::vector<T> elements = tensor.to_vector<T>();
  const int64_t count = std::ssize(elements);
  const auto element = [](T value) {
    return std::is_floating_point_v<T> ? fmt::format("{:.6g}", static_cast<double>(value))
                                       : Value(value).summary();
  };
  if (tensor.rank() == 0) return element(elements[0]);
  std::string text = "[";
  for (int64_t i = 0; i < (count <= most_listed ? count : head); ++i)
    text += (i > 0 ? ", " : "") + element(elements[i]);
  if (count <= most_listed) return text + "]";

  double least = infinity, greatest = -infinity, total = 0;
  int64_t nans = 0;
  for (const T each : elements) {
    const auto value = static_cast<double>(each);
    nans += std::isnan(value);
    if (std::isnan(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    total += value;
  }
  text += ", ...]";
  if (nans < count)
    text += fmt::format("  min {:.6g}  max {:.6g}  mean {:.6g}", least, greatest,
                        total / static_cast<double>(count - nans));
  return nans > 0 ? fmt::format("{}  {} NaN", text, nans) : text;
}

/// A line for each result: its type, and its elements or, if there are many, their range and mean.
std::string summary(const Results& results) {
  std::string text;
  for (const auto& [name, tensor, key] : results) {
    const ValueType type = ValueType::of(tensor);
    const auto show = tensor.dtype() == DType::boolean ? contents<bool>
                      : tensor.dtype() == DType::f64   ? contents<double>
                      : is_floating(type)              ? contents<float>
                                                       : contents<int64_t>;
    text += fmt::format("{} : {} = {}\n", with_key(name, key), type.text(), show(tensor));
  }
  return text;
}

/// The largest error of `results`. Throws an Error that names `source` unless each of `wanted` is close to
/// one.
double compare(const Results& results, const Results& wanted, std::optional<double> tolerance,
               const std::string& source) {
  double largest = 0;
  for (const Result& want : wanted) {
    const auto got = std::find_if(results.begin(), results.end(),
                                  [&](const Result& each) { return each.name == want.name; });
    if (got == results.end())
      throw error_in({}, "{} has '{}', but the run gave no such result", source, want.name);
    const testing::Comparison found = testing::compare(got->tensor, want.tensor, {tolerance});
    if (!found.complaint.empty())
      throw error_in({}, "{} differs from {}: {}", want.name, source, found.complaint);
    largest = std::max(largest, found.largest_error);
  }
  return largest;
}

/// Gives the names of the gradients. The inputs `cotangent.outN` weight the results.
std::vector<std::string> differentiate(const Job& job, BoundCall& call, Device device) {
  const std::vector<std::string> wrt = job.wrt(call);
  const std::map<std::string, Tensor>& given = job.inputs.tensors();
  const auto first = given.lower_bound("cotangent.");
  std::map<int, Tensor> cotangents;
  if (first != given.end() && first->first.starts_with("cotangent."))
    for (int i = static_cast<int>(call.result_types().size()); i-- > 0;)
      if (const auto found = given.find(fmt::format("cotangent.out{}", i)); found != given.end())
        cotangents.emplace(i, found->second.to(device));
  return call.differentiate(wrt, job.of(call), cotangents);
}

/// The results, then the inputs that were written or assigned to, then the gradients.
Results named_results(const Job& job, const CallReport& report, const std::vector<std::string>& wrt) {
  Results results;
  const auto add = [&](const std::string& name, const Value& value, const std::string& key = {}) {
    using enum Value::Kind;
    if (value.kind() == tensor) results.push_back({name, value, key});
    if (value.kind() == boolean) results.push_back({name, Tensor::of({value.to_bool()}).view({}), key});
    if (value.kind() == integer) results.push_back({name, Tensor::of({value.to_int()}).view({}), key});
    if (value.kind() == real) results.push_back({name, Tensor::of({value.to_double()}).view({}), key});
  };
  for (size_t i = 0; i < report.results.size(); ++i)
    add(fmt::format("out{}", i), report.results[i].value, report.results[i].name);
  for (const auto& [name, value] : report.written) add(job.inputs.spelling(name), value);
  for (size_t i = 0; i < wrt.size(); ++i) add("grad." + job.inputs.spelling(wrt[i]), report.gradients[i]);
  return results;
}

CallReport execute(const BoundCall& call, bool interpret, uint64_t seed, Device device) {
  const Progress progress(interpret ? "evaluating" : "compiling and running");
  set_seed(seed);
  CallReport report = interpret ? call.interpret() : call.run();
  device.synchronize();
  return report;
}

/// Without --grad, a file's gradients are not asked for.
Results read_expected(const Settings& settings) {
  const TensorEntries file = load_tensor_entries(settings.expect);
  for (const auto& [name, why] : file.unsupported)
    throw error_in(settings.expect, "the entry '{}' {}", name, why);
  Results expected;
  for (const auto& [name, tensor] : file.tensors)
    if (settings.grad || !name.starts_with("grad."))
      expected.push_back({name.empty() ? "out0" : name, tensor});
  if (expected.empty()) throw error_in(settings.expect, "the file holds no results to compare with");
  return expected;
}

void save(const Job& job, const Results& results, const CallReport& report) {
  const Settings& settings = job.settings;
  FileBatch files;
  if (!settings.save_state.empty()) job.module.save_state(files, settings.save_state);
  if (!settings.report.empty())
    files.add(settings.report, json_line({{"kernels", report.kernels},
                                          {"library_calls", report.library_calls},
                                          {"interpreted", report.interpreted},
                                          {"plans", report.plans},
                                          {"scratch_bytes", report.scratch_bytes},
                                          {"compile_ms", report.compile_ms}}));
  if (!settings.output.empty()) {
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, tensor, key] : results)
      if (!tensors.emplace(name, tensor).second)
        throw error_in(settings.output,
                       "a result and an input that was written to are both named '{}'; rename the input",
                       name);
    save_tensors(files, settings.output, tensors);
  }
  files.commit();
}

}  // namespace

void run(const Settings& settings) {
  if (settings.tolerance && !(*settings.tolerance >= 0)) throw UsageError("--tolerance must not be negative");
  const Device device = device_to_run(settings);
  const OnDevice on_device(device);
  Job job(settings, device);
  BoundCall call(job.method, job.arguments(Need::values));
  const Results expected = settings.expect.empty() ? Results() : read_expected(settings);
  if (!job.inputs.random().empty())
    fmt::print(stderr, "note: random values (--seed {}) for {}\n", settings.seed,
               joined(job.inputs.random(), 8));
  const std::vector<std::string> wrt =
      settings.grad ? differentiate(job, call, device) : std::vector<std::string>();
  prepare_to_run(settings);

  const std::optional<BoundCall> reference = settings.verify ? std::optional(call.copy()) : std::nullopt;
  const CallReport report = execute(call, settings.interpret, settings.seed, device);
  announce_fallback(settings, report);
  const Results results = named_results(job, report, wrt);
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
  if (reference)
    check(named_results(job, execute(*reference, true, settings.seed, {}), wrt), "the reference evaluator");
  if (!expected.empty()) check(expected, display_name(settings.expect));
  save(job, results, report);
}

}  // namespace braze::cli
