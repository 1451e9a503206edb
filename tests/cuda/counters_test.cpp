// What the workloads cost by the simulator's and ptxas's counts, which stand in for timings where there is no
// GPU. machine_code_test.py holds their machine instructions.

#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>

#include "ir/text/parser.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/explain.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"

namespace braze::detail::cuda::testing {
namespace {

constexpr int64_t large = 4096;

/// A graph whose first line gives its shapes in rows and columns: `# x=[r,c] bias=[c] -> [r,c/2]`.
class Workload {
 public:
  Workload(const std::string& name, DType dtype, int64_t columns = large) : dtype_(dtype), columns_(columns) {
    // On a machine without the sources, tools/gpu-check says where its bundle has them.
    const char* folder = std::getenv("BRAZE_TEST_WORKLOADS");
    std::ifstream file(fmt::format("{}/{}.ir", folder ? folder : BRAZE_WORKLOADS, name));
    REQUIRE(file.is_open());
    std::getline(file, text_, '\0');
    graph_ = parse_graph(text_, name);
  }

  std::vector<TensorType> inputs(int64_t rows) const { return types(0, text_.find("->"), rows); }
  std::vector<TensorType> outputs(int64_t rows) const {
    return types(text_.find("->"), text_.find('\n'), rows);
  }

  std::vector<Kernel> kernels(int64_t rows) const {
    std::vector<Datum> arguments;
    for (const TensorType& type : inputs(rows)) arguments.push_back(Tensor::empty(type));
    std::vector<Kernel> all;
    for (const ExplainedPiece& piece : explain(*graph_, arguments, cuda_machine))
      for (const StepSummary& step : piece.steps)
        all.insert(all.end(), step.kernels.begin(), step.kernels.end());
    return all;
  }

  /// Few rows that take the same schedules as many.
  int64_t small_rows() const {
    const auto schedules = [&](int64_t rows) {
      std::vector<std::pair<Schedule, size_t>> all;
      for (const Kernel& kernel : kernels(rows)) all.emplace_back(kernel.schedule, kernel.sizes.size());
      return all;
    };
    int64_t rows = 32;
    while (schedules(rows) != schedules(large)) rows *= 2;
    return rows;
  }

  std::vector<GpusimCounters> launches(int64_t rows) const {
    std::vector<Datum> arguments;
    for (const TensorType& type : inputs(rows))
      arguments.push_back(Tensor::from_host(HostTensor(dtype_, type.sizes), cuda_device()));
    const uint64_t first = SIMULATOR(gpusimLaunchCount)();
    std::vector<TensorType> results;
    for (const Datum& result : Executor(graph_).call(arguments, cuda_device()))
      results.push_back(Tensor(result).type());
    CHECK((results == outputs(rows)));
    cuda_device().synchronize();
    return launches_since(first);
  }

 private:
  std::vector<TensorType> types(size_t from, size_t to, int64_t rows) const {
    std::vector<TensorType> all;
    for (size_t open = text_.find('[', from); open < to; open = text_.find('[', open + 1)) {
      std::istringstream terms(text_.substr(open + 1, text_.find(']', open) - open - 1));
      Shape sizes;
      for (std::string term; std::getline(terms, term, ',');) {
        const int64_t base = term[0] == 'r' ? rows : term[0] == 'c' ? columns_ : std::stoll(term);
        sizes.push_back(term.find('/') == std::string::npos ? base : base / std::stoll(term.substr(2)));
      }
      all.push_back(TensorType::contiguous(dtype_, sizes));
    }
    return all;
  }

  DType dtype_;
  int64_t columns_;
  std::string text_;
  std::shared_ptr<const Graph> graph_;
};

uint64_t bytes_of(const std::vector<TensorType>& types) {
  uint64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

struct Expectation {
  const char* name;
  size_t kernels;
  /// How many elements threads may ask for at each of the rows x columns points. Beyond those that the
  /// inputs hold, they are repeats of a broadcast operand, which the caches serve.
  double requests;
};

constexpr Expectation expectations[] = {
    {"scale_add_relu", 1, 2}, {"scale_add_exp", 1, 2},  {"norm_add_relu", 1, 2.5},
    {"bias_gelu_tanh", 1, 2}, {"bias_gelu_erf", 1, 2},  {"swiglu", 1, 1},
    {"mish", 1, 1},           {"lstm_cell", 1, 3.25},   {"adam_step", 1, 4},
    {"black_scholes", 1, 3},  {"box_iou", 1, 5},        {"rotary", 1, 3},
    {"transpose_add", 1, 2},  {"masked_softmax", 1, 2}, {"add_layer_norm", 1, 4},
    {"rms_norm", 1, 2},       {"column_sum", 2, 2},     {"mean_squared_error", 2, 2},
};

/// One of each schedule, and of each kind of reduction. They take any rows and columns.
constexpr const char* any_shape[] = {"bias_gelu_tanh", "transpose_add", "masked_softmax",
                                     "add_layer_norm", "column_sum",    "mean_squared_error"};

}  // namespace

TEST_CASE("each workload moves the bytes that it must, in 128-bit accesses, without spills or conflicts",
          "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const Expectation& expected : expectations) {
      INFO(expected.name << " in " << short_name(dtype));
      const Workload workload(expected.name, dtype);
      for (const Kernel& kernel : workload.kernels(large)) {
        const CudaCode compiled = compile_for(source(kernel), "sm_90");
        CHECK(compiled.log == "");
        CHECK(compiled.spill_bytes == 0);
      }
      const int64_t rows = workload.small_rows();
      const std::vector<TensorType> inputs = workload.inputs(rows);
      const std::vector<GpusimCounters> launches = workload.launches(rows);
      REQUIRE(launches.size() == expected.kernels);

      uint64_t sectors = 0;
      for (const GpusimCounters& launch : launches) {
        sectors += launch.read.distinct_sectors + launch.written.distinct_sectors;
        CHECK(launch.written.bytes == launch.written.distinct_bytes);
        CHECK(launch.bank_conflicts == 0);
        CHECK(launch.local_bytes == 0);
      }
      const GpusimCounters& main = launches[0];
      const uint64_t needed = bytes_of(inputs) + bytes_of(workload.outputs(rows));
      CHECK(sectors * 32 <= needed * 1.05);
      CHECK(main.read.distinct_bytes == bytes_of(inputs));
      CHECK(main.read.bytes <= expected.requests * rows * large * size_of(dtype));
      CHECK(main.read.bytes + main.written.bytes >= 0.95 * 32 * (main.read.sectors + main.written.sectors));
      CHECK(16 * (main.read.widths[4] + main.written.widths[4]) >=
            0.8 * (main.read.bytes + main.written.bytes));
      if (std::getenv("BRAZE_TEST_COUNTS"))
        fmt::print("| {} | {} | {:.3f} |\n", expected.name, short_name(dtype), 32. * sectors / needed);
    }
  }
}

TEST_CASE("every shape is spread over an H100's multiprocessors", "[counters]") {
  constexpr int64_t multiprocessors = 132, least_points = 100000;
  constexpr std::pair<int64_t, int64_t> shapes[] = {{256, 512},  {251, 509},  {4096, 4096}, {4093, 4099},
                                                    {100000, 3}, {3, 100000}, {16, 100000}, {1, 1 << 20},
                                                    {32, 32000}, {8192, 64}};
  for (const char* name : any_shape) {
    std::string counts;
    for (const auto& [rows, columns] : shapes) {
      int64_t fewest = std::numeric_limits<int64_t>::max();
      for (const DType dtype : {DType::f32, DType::bf16}) {
        for (const Kernel& kernel : Workload(name, dtype, columns).kernels(rows)) {
          // The second stage of a reduction has too little work to share.
          if (numel(kernel.sizes) < least_points) continue;
          fewest = std::min(fewest, launch_size(kernel).first);
        }
      }
      INFO(name << " at " << rows << " x " << columns);
      // A small kernel has too few points for them all, and a row that stays in registers takes one block.
      if (rows * columns >= 1000000) CHECK((fewest >= multiprocessors || fewest == rows));
      CHECK(fewest >= 16);
      counts += fmt::format(" {} |", fewest);
    }
    if (std::getenv("BRAZE_TEST_COUNTS")) fmt::print("| {} |{}\n", name, counts);
  }
}

TEST_CASE("awkward shapes use the sectors that they ask for", "[counters]") {
  if (lacks_simulator()) return;
  for (const char* name : any_shape) {
    std::string counts;
    for (const auto& [rows, columns] : {std::pair{61, 1021}, {10000, 3}, {2, 40000}}) {
      INFO(name << " at " << rows << " x " << columns);
      uint64_t bytes = 0, sectors = 0, instructions = 0;
      for (const GpusimCounters& launch : Workload(name, DType::f32, columns).launches(rows)) {
        bytes += launch.read.bytes + launch.written.bytes;
        sectors += launch.read.sectors + launch.written.sectors;
        instructions += launch.thread_instructions;
        CHECK(launch.bank_conflicts == 0);
        CHECK(launch.local_bytes == 0);
      }
      // A thread that has a row of three to itself leaves the rest of a sector to its next loads.
      CHECK(bytes >= (columns == 3 ? 0.45 : 0.74) * 32 * sectors);
      CHECK(instructions <= 110 * rows * columns);
      counts += fmt::format(" {:.0f}% |", 100. * bytes / (32 * sectors));
    }
    if (std::getenv("BRAZE_TEST_COUNTS")) fmt::print("| {} |{}\n", name, counts);
  }
}

TEST_CASE("every dtype moves in 128-bit accesses", "[counters]") {
  if (lacks_simulator()) return;
  const Executor product(parse_graph(R"(graph(%x : Tensor, %y : Tensor):
    %z : Tensor = aten::mul(%x, %y)
    return (%z))"));
  for (const DType dtype : all_dtypes) {
    INFO(short_name(dtype));
    const Datum x = Tensor::from_host(HostTensor(dtype, {4, large}), cuda_device());
    const Datum y = Tensor::from_host(HostTensor(dtype, {large}), cuda_device());
    const uint64_t first = SIMULATOR(gpusimLaunchCount)();
    product.call({x, y}, cuda_device());
    cuda_device().synchronize();
    const GpusimCounters launch = launches_since(first).at(0);
    CHECK(16 * launch.read.widths[4] == launch.read.bytes);
    CHECK(16 * launch.written.widths[4] == launch.written.bytes);
  }
}

TEST_CASE("the two first graphs have 128-bit loads and stores in their PTX", "[counters]") {
  if (lacks_nvrtc()) return;
  for (const char* name : {"scale_add_relu", "scale_add_exp"})
    CHECK_THAT(compile_for(source(Workload(name, DType::f32).kernels(3).at(0)), "sm_90").ptx,
               mentions("ld.global.nc.v4.f32") && mentions("st.global.v4.f32"));
}

}  // namespace braze::detail::cuda::testing
