// Times NVRTC on the kernels of annotated graphs, beside a trivial kernel: `bench-nvrtc GRAPH...`. It prints
// a Markdown table, and needs no GPU.

#include <braze/braze.h>
#include <fmt/core.h>

#include "timing.h"

namespace braze::bench {
namespace {

constexpr int rounds = 21;

struct Subject {
  std::string name;
  std::vector<GeneratedKernel> kernels;
  std::vector<double> microseconds;
};

Subject subject_of(const std::string& path) {
  const Module function = load(path);
  const Graph graph = function.source().graph;
  std::vector<Value> arguments;
  for (const InputInfo& input : graph.inputs()) {
    if (input.weight) continue;
    const auto dtype = input.type.dtype();
    const auto sizes = input.type.sizes();
    if (!dtype || !sizes) throw graph.input_error(input.name, "this input needs a dtype and sizes");
    arguments.emplace_back(Tensor::zeros(*sizes, *dtype));
  }
  return {path.substr(path.rfind('/') + 1),
          BoundCall(function, arguments).explain(DeviceKind::cuda).kernels()};
}

void time_nvrtc(const std::vector<std::string>& paths) {
  std::vector<Subject> subjects{{"a trivial kernel",
                                 {{.source = R"(extern "C" __global__ void k(float* x) { *x = 1; })",
                                   .blocks = 1,
                                   .threads_per_block = 1}}}};
  for (const std::string& path : paths) subjects.push_back(subject_of(path));
  load_compiler(DeviceKind::cuda);
  for (int round = 0; round < rounds; ++round)
    for (Subject& subject : subjects)
      subject.microseconds.push_back(microseconds_of([&] {
        for (const GeneratedKernel& kernel : subject.kernels) compile_cuda(kernel, "sm_90");
      }));
  fmt::print("| graph | NVRTC to an sm_90 cubin (ms) | ratio |\n| --- | ---: | ---: |\n");
  for (const Subject& subject : subjects) {
    const double median = quantile(subject.microseconds, 0.5);
    fmt::print("| {} | {:.1f} | {:.2f} |\n", subject.name, median / 1e3,
               median / quantile(subjects[0].microseconds, 0.5));
  }
}

}  // namespace
}  // namespace braze::bench

int main(int argc, char** argv) try {
  braze::bench::time_nvrtc({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
