// What long rows, rows of odd length and the gradients of norms cost by the simulator's counts.

#include <cstdlib>

#include "codegen/cuda/teams.h"
#include "ir/text/parser.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/explain.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"

namespace braze::detail::cuda::testing {
namespace {

constexpr int64_t vocabulary = 50257;

/// One op on `%x`, with what else it needs, forward or forward and backward.
class RowCall {
 public:
  RowCall(std::string_view op, DType dtype, int64_t rows, int64_t columns, bool backward)
      : backward_(backward) {
    const TensorType matrix = TensorType::contiguous(dtype, {rows, columns});
    const TensorType row = TensorType::contiguous(dtype, {columns});
    std::string inputs = "%x", operands = "%x, %last";
    inputs_ = {matrix};
    result_ = matrix;
    if (op == "cross_entropy_loss") {
      inputs = operands = "%x, %labels";
      inputs_.push_back(TensorType::contiguous(DType::i64, {rows}));
      result_ = TensorType::contiguous(dtype, {});
    } else if (op.ends_with("norm")) {
      const std::string parameters = op == "layer_norm" ? "%weight, %bias" : "%weight";
      inputs = "%x, " + parameters;
      operands = "%x, %shape, " + parameters;
      inputs_.resize(op == "layer_norm" ? 3 : 2, row);
    }
    for (int i = 0; i < std::ssize(inputs_); ++i)
      if (is_floating(inputs_[i].dtype)) wrt_.push_back(i);
    graph_ = parse_graph(fmt::format(R"(graph({}):
      %last : int = prim::Constant[value=-1]()
      %shape : int[] = prim::Constant[value=[{}]]()
      %y : Tensor = aten::{}({})
      return (%y))",
                                     inputs, columns, op, operands));
  }

  /// The forward call of a graph on `inputs`, which may use the constants %last, %one, %end and %float32.
  RowCall(std::string_view parameters, std::string_view body, std::vector<TensorType> inputs,
          TensorType result)
      : backward_(false),
        inputs_(std::move(inputs)),
        result_(std::move(result)),
        graph_(parse_graph(fmt::format(R"(graph({}):
      %last : int = prim::Constant[value=-1]()
      %one : int = prim::Constant[value=1]()
      %end : int = prim::Constant[value=1000000]()
      %float32 : int = prim::Constant[value=6]()
      {}
      return (%y))",
                                       parameters, body))) {}

  std::vector<Kernel> kernels() const {
    std::vector<Datum> arguments;
    for (const TensorType& type : inputs_) arguments.push_back(Tensor::empty(type));
    std::vector<Kernel> all;
    for (const ExplainedPiece& piece :
         explain(*graph_, arguments, cuda_machine, {}, backward_ ? std::optional(wrt_) : std::nullopt))
      for (const StepSummary& step : piece.steps)
        all.insert(all.end(), step.kernels.begin(), step.kernels.end());
    return all;
  }

  struct Cost {
    double traffic;   ///< The distinct sectors of each launch, over the bytes of the inputs and outputs.
    double reread;    ///< The bytes that threads ask for, over the same.
    double vectored;  ///< The share of those bytes that is in 128-bit accesses.
  };

  Cost cost() const {
    std::vector<Datum> arguments;
    for (const TensorType& type : inputs_) arguments.push_back(filled(type));
    const Datum cotangent = filled(result_);
    cuda_device().synchronize();
    const uint64_t first = SIMULATOR(gpusimLaunchCount)();
    const detail::Executor function(graph_);
    if (backward_)
      function.call_with_gradients(arguments, wrt_, {cotangent}, cuda_device());
    else
      function.call(arguments, cuda_device());
    cuda_device().synchronize();

    double least = 0, sectors = 0, bytes = 0, vectors = 0;
    for (const TensorType& type : inputs_)
      least += type.bytes() * (backward_ && is_floating(type.dtype) ? 2 : 1);
    least += result_.bytes() * (backward_ ? 2 : 1);
    for (const GpusimCounters& launch : launches_since(first)) {
      sectors += launch.read.distinct_sectors + launch.written.distinct_sectors;
      bytes += launch.read.bytes + launch.written.bytes;
      vectors += launch.read.widths[4] + launch.written.widths[4];
      CHECK(launch.bank_conflicts == 0);
      CHECK(launch.local_bytes == 0);
    }
    return {32 * sectors / least, bytes / least, 16 * vectors / bytes};
  }

 private:
  static Tensor filled(const TensorType& type) {
    return Tensor::from_host(HostTensor(type.dtype, type.sizes), cuda_device());
  }

  bool backward_;
  std::vector<TensorType> inputs_;
  TensorType result_;
  std::vector<int> wrt_;
  std::shared_ptr<const Graph> graph_;
};

void check_no_spills(const RowCall& call) {
  for (const Kernel& kernel : call.kernels()) {
    const CudaCode compiled = compile_for(source(kernel), "sm_90");
    CHECK(compiled.log == "");
    CHECK(compiled.spill_bytes == 0);
  }
}

void print_cost(std::string_view op, DType dtype, bool backward, const RowCall::Cost& cost) {
  if (std::getenv("BRAZE_TEST_COUNTS"))
    fmt::print("| {}{} | {} | {:.3f} | {:.3f} | {:.1f}% |\n", op, backward ? " and its gradient" : "",
               short_name(dtype), cost.traffic, cost.reread, 100 * cost.vectored);
}

}  // namespace

TEST_CASE("a softmax over a vocabulary reads its rows twice at most, in 128-bit accesses", "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const std::string_view op : {"softmax", "log_softmax", "cross_entropy_loss"}) {
      for (const bool backward : {false, true}) {
        INFO(op << " in " << short_name(dtype) << (backward ? " with its gradient" : ""));
        const RowCall::Cost cost = RowCall(op, dtype, 3, vocabulary, backward).cost();
        print_cost(op, dtype, backward, cost);
        // The loss alone needs one sweep. The chunks' maxima and sums add less than a hundredth.
        const double sweeps = op == "cross_entropy_loss" && !backward ? 1 : 1.5;
        CHECK(cost.traffic < sweeps + 0.01);
        CHECK(cost.reread < sweeps * 1.05);
        CHECK(cost.vectored >= 0.9);
        if (backward) check_no_spills(RowCall(op, dtype, 4096, vocabulary, backward));
      }
    }
  }
}

TEST_CASE("a vocabulary's rows move in 128-bit accesses where the operands are aligned differently",
          "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const TensorType rows = TensorType::contiguous(dtype, {3, vocabulary});
    const std::pair<const char*, RowCall> calls[] = {
        {"softmax(x[:, -1])",
         {"%x",
          "%s : Tensor = aten::select(%x, %one, %last)\n%y : Tensor = aten::softmax(%s, %last)",
          {TensorType::contiguous(dtype, {3, 2, vocabulary})},
          rows}},
        {"log_softmax(x[:, 1:])",
         {"%x",
          "%s : Tensor = aten::slice(%x, %one, %one, %end, %one)\n%y : Tensor = aten::log_softmax(%s, %last)",
          {TensorType::contiguous(dtype, {1, 4, vocabulary})},
          rows}},
        {"softmax(x, dtype=float32)",
         {"%x",
          "%y : Tensor = aten::softmax(%x, %last, %float32)",
          {rows},
          TensorType::contiguous(DType::f32, rows.sizes)}},
        {"softmax(x + bias)",
         {"%x, %bias",
          "%s : Tensor = aten::add(%x, %bias)\n%y : Tensor = aten::softmax(%s, %last)",
          {rows, TensorType::contiguous(dtype, {vocabulary})},
          rows}}};
    for (const auto& [name, call] : calls) {
      INFO(name << " in " << short_name(dtype));
      const RowCall::Cost cost = call.cost();
      print_cost(name, dtype, false, cost);
      CHECK(cost.vectored >= 0.9);
      check_no_spills(call);
    }
  }
}

TEST_CASE("rows of odd length that stay in registers are read once, in 128-bit accesses", "[counters]") {
  if (lacks_simulator()) return;
  for (const int64_t length : {1001, 4095, 32767}) {
    INFO("length " << length);
    const RowCall call("softmax", DType::bf16, 3, length, /*backward=*/false);
    const RowCall::Cost cost = call.cost();
    CHECK(cost.reread == 1);
    CHECK(cost.vectored >= 0.98);
    check_no_spills(call);
  }
}

TEST_CASE("the gradients of a norm's weight and bias cost no second read", "[counters]") {
  if (lacks_simulator()) return;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const std::string_view op : {"layer_norm", "rms_norm"}) {
      INFO(op << " in " << short_name(dtype));
      const RowCall::Cost cost = RowCall(op, dtype, 512, 768, /*backward=*/true).cost();
      print_cost(op, dtype, true, cost);
      CHECK(cost.traffic <= 1.1);
      for (const int64_t columns : {4096, 8192}) {
        INFO(columns << " columns");
        const RowCall large(op, dtype, 4096, columns, /*backward=*/true);
        CHECK(large.kernels().at(0).band_rows > 0);
        check_no_spills(large);
      }
    }
  }
}

TEST_CASE("random kernels whose rows are peeled are right", "[schedules]") {
  if (lacks_gpu()) return;
  for (int seed = 0, found = 0; found < seed_count(80) / 8; ++seed) {
    const Sketch k = random_sketch(seed);
    if (k.schedule != Schedule::row || !plan_teams(k).lanes.skew) continue;
    ++found;
    INFO("seed " << seed << ": " << to_string(k) << source(k));
    const Memory before = fill(k, small_numbers());
    CHECK((run(cuda_device(), k, before) == interpret(k, before)));
  }
}

}  // namespace braze::detail::cuda::testing
