// What scatters and scans cost by the simulator's counts.

#include <regex>

#include "codegen/schedule/machine.h"
#include "ir/text/parser.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/explain.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"

namespace braze::detail::cuda::testing {
namespace {

/// The launches of a graph on tensors of zeros.
std::vector<GpusimCounters> launches_of(const std::string& text, const std::vector<HostTensor>& tensors) {
  std::vector<Datum> arguments;
  for (const HostTensor& tensor : tensors) arguments.push_back(Tensor::from_host(tensor, cuda_device()));
  cuda_device().synchronize();
  const uint64_t first = SIMULATOR(gpusimLaunchCount)();
  detail::Executor(parse_graph(text, "graph.ir")).call(arguments, cuda_device());
  cuda_device().synchronize();
  return launches_since(first);
}

uint64_t bytes_moved(const std::vector<GpusimCounters>& launches) {
  uint64_t bytes = 0;
  for (const GpusimCounters& launch : launches) bytes += launch.read.bytes + launch.written.bytes;
  return bytes;
}

}  // namespace

TEST_CASE("a write to a few rows of a cache costs those rows", "[counters]") {
  if (lacks_simulator()) return;
  constexpr int64_t heads = 4, width = 64;
  struct Write {
    const char* op;
    int64_t rows;
    size_t launches;
    uint64_t times;  ///< At most so many times the bytes of the rows are moved.
  };
  for (const Write& write : {Write{"index_copy_", 1, 1, 3},
                             {"index_copy_", 5, 3, 4},
                             {"index_add_", 1, 1, 4},
                             {"index_add_", 5, 6, 32}}) {
    INFO(write.op << " of " << write.rows << " rows");
    const auto launches = [&](int64_t length) {
      return launches_of(
          fmt::format("graph(%cache, %at, %rows):\n"
                      "  %dim : int = prim::Constant[value=1]()\n"
                      "  %same = aten::{}(%cache, %dim, %at, %rows)\n"
                      "  return (%same)\n",
                      write.op),
          {HostTensor(DType::f32, {heads, length, width}), HostTensor(DType::i64, {write.rows}),
           HostTensor(DType::f32, {heads, write.rows, width})});
    };
    const std::vector<GpusimCounters> large = launches(4096);
    CHECK(large.size() == write.launches);
    CHECK(bytes_moved(large) == bytes_moved(launches(16)));
    CHECK(bytes_moved(large) <= write.times * heads * write.rows * width * sizeof(float));
  }
}

TEST_CASE("sums of floats through indices need no atomic that sm_50 lacks", "[printer]") {
  if (lacks_nvrtc()) return;
  const auto graph = parse_graph(
      "graph(%x, %at, %rows):\n  %dim : int = prim::Constant[value=0]()\n"
      "  %y = aten::index_add(%x, %dim, %at, %rows)\n  return (%y)\n");
  const Tensor floats = Tensor::empty(TensorType::contiguous(DType::f32, {8}));
  const std::vector<Datum> arguments = {floats, Tensor::empty(TensorType::contiguous(DType::i64, {8})),
                                        floats};
  // NVRTC 13 starts at sm_75, so it is shown the source as sm_50 would see it.
  const std::string oldest = fmt::format("compute_{}", architectures(Toolkit::cuda13).front());
  std::string ptx;
  for (const ExplainedPiece& piece : explain(*graph, arguments, cuda_machine))
    for (const StepSummary& step : piece.steps)
      for (const Kernel& kernel : step.kernels)
        ptx +=
            compile_for(std::regex_replace(source(kernel), std::regex("__CUDA_ARCH__"), "500"), oldest).ptx;
  CHECK_THAT(ptx, mentions("atom.global.cas.b64") && !mentions("global.add.f64"));
}

TEST_CASE("a running sum reads rows once, and a long one twice in many blocks", "[counters]") {
  if (lacks_simulator()) return;
  const std::string text =
      "graph(%x):\n  %dim : int = prim::Constant[value=-1]()\n  %y = aten::cumsum(%x, %dim)\n  return (%y)\n";
  constexpr uint64_t bytes = sizeof(float) << 17;
  const std::vector<GpusimCounters> rows = launches_of(text, {HostTensor(DType::f32, {128, 1024})});
  REQUIRE(rows.size() == 1);
  CHECK(bytes_moved(rows) == 2 * bytes);
  CHECK(rows[0].read.widths[4] * 16 == bytes);

  const std::vector<GpusimCounters> one = launches_of(text, {HostTensor(DType::f32, {1 << 17})});
  REQUIRE(one.size() == 3);
  CHECK(bytes_moved(one) < 3.05 * bytes);
  CHECK(one[2].grid[0] >= 32);
}

}  // namespace braze::detail::cuda::testing
