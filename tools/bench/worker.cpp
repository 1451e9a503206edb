// braze's side of tools/bench: `bench-worker FOLDER THREADS [gradients [two-calls]] [keep-float]`.
//
// FOLDER has graph.ir, whose annotations give the inputs' types, and the raw elements of the tensors inN
// and cotangentN. The worker makes the first call, writes outN beside them, and describes those in a line
// of JSON. Then it reads durations in seconds, and answers each with the microseconds of a call.

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <optional>

#include "formats/files.h"
#include "ir/base/error.h"
#include "ir/text/parser.h"
#include "runtime/compile/backward_call.h"
#include "runtime/compile/executor.h"
#include "runtime/cpu/cpu.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::streamsize bytes_of(const Tensor& tensor) { return tensor.numel() * size_of(tensor.dtype()); }

Tensor read_tensor(const std::string& path, const TensorType& type) {
  Tensor tensor = Tensor::empty(type);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(tensor.data()), bytes_of(tensor)))
    fail("{} does not hold a {}", path, to_string(type));
  return tensor;
}

/// Returns the tensor's type as JSON.
std::string write_tensor(const std::string& path, const Tensor& tensor) {
  if (!std::ofstream(path, std::ios::binary).write(reinterpret_cast<char*>(tensor.data()), bytes_of(tensor)))
    fail("cannot write {}", path);
  return fmt::format(R"(["{}", [{}], [{}]])", short_name(tensor.dtype()), fmt::join(tensor.sizes(), ", "),
                     fmt::join(tensor.strides(), ", "));
}

/// As `microseconds` in timing.py, which times the peers.
template <class Call>
double microseconds(const Call& call, double seconds) {
  constexpr double shortest_batch = 1e-4;
  call();
  std::vector<double> times;
  const auto begin = Clock::now();
  for (int batch = 1; times.empty() || seconds_since(begin) < seconds;) {
    const auto start = Clock::now();
    for (int i = 0; i < batch; ++i) call();
    const double took = seconds_since(start);
    times.push_back(took / batch);
    if (took < shortest_batch) batch *= 2;
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] * 1e6;
}

/// As the peers do before their first calls are timed.
void compile_something_else() {
  cpu::load_compiler();
  const Executor sine(parse_graph("graph(%x : Tensor):\n  %y : Tensor = aten::sin(%x)\n  return (%y)\n"));
  sine.call({Tensor::from_host(HostTensor(DType::f32, {256, 512}))});
}

void serve(const std::vector<std::string>& words) {
  if (words.size() < 2) fail("usage: bench-worker FOLDER THREADS [gradients [two-calls]] [keep-float]");
  const auto path = [&](std::string_view stem, size_t i) {
    return fmt::format("{}/{}{}", words[0], stem, i);
  };
  const bool gradients = std::ranges::count(words, "gradients") != 0;
  cpu::set_threads(std::stoi(words[1]));
  compile_something_else();
  const Executor function(parse_graph(read_file(words[0] + "/graph.ir")),
                          {.keep_float = std::ranges::count(words, "keep-float") != 0});

  std::vector<Datum> arguments, cotangents;
  std::vector<int> wrt;
  for (const SsaValue* input : function.graph().inputs()) {
    wrt.push_back(static_cast<int>(arguments.size()));
    arguments.push_back(read_tensor(path("in", arguments.size()), input->type.tensor));
  }
  Report report;
  const auto start = Clock::now();
  std::vector<Datum> results = flatten(function.call(arguments, cpu_device(), &report));
  const double first_call = seconds_since(start);
  const bool phases = std::ranges::count(words, "two-calls") != 0;
  const auto both_ways = [&](Report* counts = nullptr) -> ResultsAndGradients {
    if (!phases) return function.call_with_gradients(arguments, wrt, cotangents, cpu_device(), counts);
    std::vector<Datum> first;
    const BackwardCall backward = function.call_forward(arguments, wrt, first, cpu_device(), counts);
    return {first, backward.run(cotangents, counts)};
  };
  if (gradients) {
    for (const Datum& result : results)
      cotangents.push_back(read_tensor(path("cotangent", cotangents.size()), Tensor(result).type()));
    const ResultsAndGradients both = both_ways(&(report = {}));
    results = flatten(both.results);
    results.insert(results.end(), both.gradients.begin(), both.gradients.end());
  }

  std::vector<std::string> types;
  for (const Datum& result : results)
    types.push_back(write_tensor(path("out", types.size()), Tensor(result)));
  results.clear();
  fmt::print(R"({{"first_call_ms": {:.3f}, "kernels": {}, "results": [{}]}})"
             "\n",
             first_call * 1e3, report.kernels, fmt::join(types, ", "));
  const auto forward = [&] { function.call(arguments); };
  for (double seconds = 0; std::fflush(stdout) == 0 && std::cin >> seconds;)
    fmt::print("{:.4f}\n", gradients ? microseconds(both_ways, seconds) : microseconds(forward, seconds));
}

}  // namespace
}  // namespace braze::detail

int main(int argc, char** argv) {
  try {
    braze::detail::serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
