// Times NVRTC on the kernels of annotated graphs, beside a trivial kernel, as a Markdown table. Needs no GPU.

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "formats/files.h"
#include "ir/text/parser.h"
#include "runtime/compile/explain.h"
#include "runtime/cuda/cuda.h"
#include "runtime/exec/tensor.h"

namespace {

using namespace braze::detail;

constexpr int rounds = 21;

struct Subject {
  std::string name;
  std::vector<std::string> sources;
  std::vector<double> milliseconds;
};

Subject subject_of(const std::string& path) {
  const std::unique_ptr<Graph> graph = parse_graph(read_file(path), path);
  std::vector<Datum> arguments;
  for (const SsaValue* input : graph->inputs()) {
    if (!input->type.is_complete()) fail_at(location_of(*input), "%{} needs a dtype and sizes", input->name);
    arguments.push_back(Tensor::empty(TensorType::contiguous(input->tensor().dtype, input->tensor().sizes)));
  }
  Subject subject{path.substr(path.rfind('/') + 1)};
  for (const Explanation& piece : explain(*graph, arguments, cuda_machine))
    for (const StepSummary& step : piece.steps)
      for (const Kernel& kernel : step.kernels) subject.sources.push_back(cuda::source(kernel));
  return subject;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    fmt::print(stderr, "usage: bench-nvrtc GRAPH...\n");
    return 2;
  }
  std::vector<Subject> subjects{
      {"a trivial kernel", {R"(extern "C" __global__ void k(float* x) { *x = 1; })"}}};
  for (int i = 1; i < argc; ++i) subjects.push_back(subject_of(argv[i]));
  cuda::load_compiler();
  for (int round = 0; round < rounds; ++round) {
    for (Subject& subject : subjects) {
      const auto start = std::chrono::steady_clock::now();
      for (const std::string& source : subject.sources) cuda::compile_for(source, "sm_90");
      const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
      subject.milliseconds.push_back(taken.count());
    }
  }
  fmt::print("| graph | NVRTC to an sm_90 cubin (ms) | ratio |\n| --- | ---: | ---: |\n");
  for (Subject& subject : subjects) {
    std::sort(subject.milliseconds.begin(), subject.milliseconds.end());
    const double median = subject.milliseconds[rounds / 2];
    fmt::print("| {} | {:.1f} | {:.2f} |\n", subject.name, median,
               median / subjects[0].milliseconds[rounds / 2]);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
