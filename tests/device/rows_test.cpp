// Long rows, rows of odd length, sums down columns and running sums on every back end.

#include <cmath>
#include <cstdlib>
#include <random>

#include "codegen/cuda/teams.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/explain.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

std::vector<HostTensor> results_on(Device& device, const Data& arguments, std::string_view body) {
  std::vector<HostTensor> results;
  for (const Datum& result :
       Executor(graph_for(arguments, body)).call(testing::copy_arguments(arguments, device), device))
    results.push_back(Tensor(result).to_host());
  return results;
}

void check_rows_program(const Data& arguments, std::string_view body, bool gradients = true) {
  INFO(body);
  if (devices().empty()) return;
  CHECK_NOTHROW(testing::check_trace(*graph_for(arguments, body), arguments,
                                     {.gradients = gradients, .devices = devices()}));
}

/// The kernels that a GPU would run, with the gradients of all arguments if `gradients`.
std::vector<Kernel> gpu_kernels(const Data& arguments, std::string_view body, bool gradients) {
  std::optional<std::vector<int>> wrt;
  if (gradients) wrt.emplace();
  for (int i = 0; gradients && i < std::ssize(arguments); ++i)
    if (is_floating(Tensor(arguments[i]).type().dtype)) wrt->push_back(i);
  std::vector<Kernel> kernels;
  for (const ExplainedPiece& piece : explain(*graph_for(arguments, body), arguments, cuda_machine, {}, wrt))
    for (const StepSummary& step : piece.steps)
      kernels.insert(kernels.end(), step.kernels.begin(), step.kernels.end());
  return kernels;
}

bool finds_maximum_and_sum_in_chunks(const Kernel& kernel) {
  return kernel.chunks && passes(kernel, Reuse::keep).size() > 2;
}
bool has_bands(const Kernel& kernel) { return kernel.band_rows > 0; }
bool is_peeled(const Kernel& kernel) {
  return kernel.schedule == Schedule::row && cuda::plan_teams(kernel).lanes.skew;
}

/// Terms of which a third are 0, and most others too small to change a long sum by much more than its
/// rounding.
Tensor lopsided_terms(const Shape& sizes, DType dtype, double sign) {
  std::mt19937_64 random(numel(sizes));
  std::uniform_real_distribution<double> exponent(dtype == DType::f64 ? -60 : -24, 0);
  std::vector<double> terms(numel(sizes));
  for (double& term : terms) term = random() % 3 == 0 ? 0 : sign * std::exp2(exponent(random));
  return testing::tensor_of(sizes, terms, dtype);
}

TEST_CASE("a running sum moves only the way that its terms point", "[rows]") {
  struct Case {
    Shape sizes;
    int dim;
  };
  // One stretch of a warp, several, odd rows, chunks of rows and of columns, and a scan of many chunks'
  // totals.
  const Case cases[] = {{{40, 24}, 1},   {{9, 1000}, 1},  {{5, 1021}, 1}, {{2, 9001}, 1},
                        {{1, 70000}, 1}, {{3000, 12}, 0}, {{40, 50}, 0}};
  for (Device* device : devices()) {
    double sign = 1;
    for (const auto& [sizes, dim] : cases) {
      for (const DType dtype : {DType::f32, DType::f64, DType::bf16}) {
        if (dtype == DType::bf16 && numel(sizes) > 20000) continue;
        sign = -sign;
        INFO(to_string(sizes) << " of " << short_name(dtype) << " with sign " << sign);
        const Data arguments{lopsided_terms(sizes, dtype, sign)};
        const std::string body = fmt::format("return cumsum(x, {})", dim);
        const HostTensor terms = Tensor(arguments[0]).to_host(),
                         sums = results_on(*device, arguments, body)[0];
        const int64_t step = dim == 0 ? sizes[1] : 1;
        int64_t wrong_way = 0, moved_by_zero = 0;
        for (int64_t i = step; i < numel(sizes); ++i) {
          if (dim == 1 && i % sizes[1] == 0) continue;
          const double change = sums.get(i).to_double() - sums.get(i - step).to_double();
          wrong_way += change * sign < 0;
          moved_by_zero += change != 0 && terms.get(i).to_double() == 0;
        }
        CHECK(wrong_way == 0);
        CHECK(moved_by_zero == 0);
        const Tensor want(interpret(*graph_for(arguments, body), arguments).results[0]);
        CHECK(compare(sums, want.to_host()).complaint == "");
      }
    }
  }
}

TEST_CASE("a running sum in chunks is right around infinities, NaN and terms of both signs", "[rows]") {
  constexpr int64_t length = 70000;
  std::vector<double> terms(3 * length, 0.5);
  for (int64_t i = 0; i < length; ++i) terms[i] = i % 5000 < 2500 ? 1 : -1;
  terms[length + 20000] = HUGE_VAL;
  terms[length + 50000] = -HUGE_VAL;
  terms[2 * length + 30000] = std::nan("");
  check_rows_program({testing::tensor_of({3, length}, terms)}, "return cumsum(x, 1)", /*gradients=*/false);
  check_rows_program(tensors("f32[2,5000] bf16[2,1] bool[2,1]"), "return where(z, cumsum(mul(x, y), 1), y)");
}

TEST_CASE("a running product of factors up to 1 never increases", "[rows]") {
  constexpr int64_t length = 100;
  std::vector<double> factors(length);
  for (int64_t i = 0; i < length; ++i)
    factors[i] = i % 3 == 0 ? 1 - std::abs(std::sin(static_cast<double>(i))) / 9 : 1;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Data arguments{testing::tensor_of({length}, factors, dtype)};
    for (Device* device : devices()) {
      const HostTensor products = results_on(*device, arguments, "return cumprod(x, -1)")[0];
      double want = 1;
      int64_t increases = 0;
      for (const double factor : factors) want *= factor;
      for (int64_t i = 1; i < length; ++i)
        increases += products.get(i).to_double() > products.get(i - 1).to_double();
      CHECK(increases == 0);
      CHECK(std::abs(products.get(length - 1).to_double() / want - 1) < (dtype == DType::f64 ? 1e-14 : 1e-6));
    }
  }
}

constexpr int64_t long_row = 32771;

TEST_CASE("a long softmax is right for masks, infinities and NaN, however it is spelled", "[rows]") {
  constexpr int64_t rows = 6;
  std::vector<double> scores(rows * long_row);
  for (int64_t i = 0; i < std::ssize(scores); ++i) scores[i] = std::sin(static_cast<double>(i)) * 3;
  const auto set = [&](int64_t row, int64_t first, int64_t end, double value) {
    std::fill(scores.begin() + row * long_row + first, scores.begin() + row * long_row + end, value);
  };
  set(0, 0, long_row - 9, -HUGE_VAL);
  set(1, 0, long_row, -HUGE_VAL);
  set(2, 7000, 7001, HUGE_VAL);
  set(3, 0, 20000, -HUGE_VAL);
  set(3, 10000, 10001, std::nan(""));
  set(4, 9, long_row, -3e38);
  set(5, 30000, 30002, 500);
  const Data arguments{testing::tensor_of({rows, long_row}, scores)};
  for (const char* body :
       {"return log_softmax(x, 1)", "return logsumexp(x, [1], false)", "return _safe_softmax(x, 1)",
        "m, i = max(x, 1, false); e = exp2(mul(sub(x, unsqueeze(m, 1)), 0.5)); return sum(e, [1], true), m",
        "e = exp(sub(x, amax(x, [1], true))); return div(sum(mul(e, x), [1], true), sum(e, [1], true))"}) {
    INFO(body);
    CHECK(std::ranges::count_if(gpu_kernels(arguments, body, false), finds_maximum_and_sum_in_chunks) == 1);
    check_rows_program(arguments, body, /*gradients=*/false);
  }
}

TEST_CASE("a long weighted sum of exponentials keeps terms that are tiny, and survives huge weights",
          "[rows]") {
  struct Case {
    const char* shift;
    double high, weight_of_rest;  ///< Every hundredth score is high and has no weight. The rest are 0.
  };
  const Case cases[] = {{"amin", 86, 1e-3}, {"amax", 85, 1e-2}, {"amax", 1, 1e-37}};
  const auto check = [](const std::vector<double>& scores, const std::vector<double>& weights,
                        const char* shift) {
    const Data arguments{testing::tensor_of({1, long_row}, scores),
                         testing::tensor_of({1, long_row}, weights)};
    const std::string body = fmt::format(
        "s = sum(mul(exp(sub(x, {}(x, [1], true))), y), [1], true); return log(s), logsumexp(x, [1], true)",
        shift);
    check_rows_program(arguments, body, /*gradients=*/false);
  };
  std::vector<double> scores(long_row), weights(long_row);
  for (const Case& it : cases) {
    INFO(it.high << " among zeros with weights of " << it.weight_of_rest);
    for (int64_t i = 0; i < long_row; ++i) {
      scores[i] = i % 100 == 0 ? it.high : 0;
      weights[i] = i % 100 == 0 ? 0 : it.weight_of_rest;
    }
    check(scores, weights, it.shift);
  }
  // The sums of most chunks overflow until they are rescaled to the one high score.
  std::ranges::fill(scores, 0);
  std::ranges::fill(weights, 3e38);
  scores[0] = 20;
  weights[0] = 0;
  check(scores, weights, "amax");
}

TEST_CASE("a label outside its row adds nothing to a sum over a one-hot row", "[rows]") {
  const Data arguments{testing::tensor_of({4, 1}, {2, -0.0, HUGE_VAL, std::nan("")}),
                       testing::tensor_of({4, 1}, {0, 4, 5, -1}, DType::i64)};
  const char* body = "return sum(where(eq(arange(5), y), x, 0), [1], false)";
  check_rows_program(arguments, body);
  for (const Kernel& kernel : gpu_kernels(arguments, body, false)) CHECK(numel(kernel.sizes) == 4);
}

TEST_CASE("the gradient of cross entropy sums no one-hot row", "[rows]") {
  const auto is_sum = [](const Instr& instr) {
    return instr.code == Code::reduce && instr.reduction == Reduction::sum;
  };
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Data arguments{testing::random_tensor({6, 300}, dtype),
                         testing::tensor_of({6}, {0, 299, -100, 7, 7, 1}, DType::i64)};
    for (const char* body : {"return cross_entropy_loss(x, y)", "return nll_loss(log_softmax(x, 1), y)"}) {
      int64_t sums_over_classes = 0;
      for (const Kernel& kernel : gpu_kernels(arguments, body, true))
        if (kernel.inner_points() == 300) sums_over_classes += std::ranges::count_if(kernel.body, is_sum);
      INFO(body << " in " << short_name(dtype));
      CHECK(sums_over_classes == 1);
      check_rows_program(arguments, body);
    }
  }
}

TEST_CASE("a norm's gradients are right where several warps share a row, and in halves", "[rows]") {
  for (const char* types : {"f32[513,131] f32[131] f32[131]", "bf16[512,64] bf16[64] bf16[64]"}) {
    const Data arguments = tensors(types);
    const std::string body = fmt::format("return layer_norm(x, [{}], y, z)", Tensor(arguments[1]).numel());
    CHECK(std::ranges::count_if(gpu_kernels(arguments, body, true), has_bands) == 1);
    check_rows_program(arguments, body);
  }
}

TEST_CASE("peeled rows are right beside operands of every other alignment and width", "[rows]") {
  // Nine rows of odd length start at every offset within a vector.
  for (const char* types :
       {"bf16[9,301] bf16[301] bool[301]", "f32[9,301] f32[301] bool[301]", "f64[9,301] f64[301] bool[9,301]",
        "f32[9,301] f16[301] bool[9,301]", "f16[2,32771] f32[32771] bool[32771]"}) {
    INFO(types);
    const Data arguments = tensors(types);
    const char* body = "return log_softmax(masked_fill(add(x, y), z, -9), 1)";
    CHECK(std::ranges::any_of(gpu_kernels(arguments, body, false), is_peeled));
    check_rows_program(arguments, body, /*gradients=*/false);
  }
  check_rows_program(tensors("bf16[9,2,301]"), "return softmax(select(x, 1, -1), 1)");
}

/// Programs on a matrix `x`, another `y`, and rows `z` and `w`, of shapes that a GPU treats specially.
class RowsProgram {
 public:
  explicit RowsProgram(uint64_t seed) : random_(seed) {
    const std::initializer_list<Shape> long_rows{{1, long_row}, {2, long_row}, {2, 32776}, {long_row, 2}},
        many_rows{{512, 32}, {523, 37}, {515, 72}, {520, 132}},
        odd_rows{{5, 257}, {3, 1022}, {2, 4095}, {2, 8195}};
    const Shape sizes = one_of(seed % 3 == 0 ? long_rows : seed % 3 == 1 ? many_rows : odd_rows);
    const DType dtype = one_of({DType::f32, DType::f32, DType::f64});
    for (const Shape& shape : {sizes, sizes, Shape{sizes[1]}, Shape{sizes[1]}})
      arguments.push_back(testing::random_tensor(shape, dtype, random_()));
    const std::string input = one_of({"x", "x", "add(x, y)", "tanh(x)", "masked_fill(x, gt(y, 0.5), -9)"});
    const int dim = sizes[0] == long_row ? 0 : 1;
    std::string main = fmt::format(
        fmt::runtime(one_of({"softmax({0}, {1})", "log_softmax({0}, {1})",
                             "sub(x, logsumexp({0}, [{1}], true))", "softmax(softmax({0}, {1}), {1})"})),
        input, dim);
    if (seed % 3 == 1)
      main = fmt::format(fmt::runtime(one_of({"layer_norm({0}, [{1}], z, w)", "rms_norm({0}, [{1}], z)",
                                              "add(softmax(mul({0}, z), 1), w)",
                                              "rms_norm(layer_norm({0}, [{1}], z, None), [{1}], w)"})),
                         input, sizes[1]);
    body = fmt::format(
        fmt::runtime(one_of({"return {0}", "return {0}", "return copy_(y, {0})",
                             "r = {0}; return r, sum(mul(r, y), [{1}], false)",
                             "r = {0}; return mul(r, 2), amax(x, [{1}], false), mean(r, [0], false)"})),
        main, dim);
  }

  Data arguments;
  std::string body;

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::mt19937_64 random_;
};

TEST_CASE("random programs on long, many and odd rows match the reference evaluator", "[rows]") {
  const char* wanted = std::getenv("BRAZE_TEST_SEEDS");
  int64_t in_chunks = 0, in_bands = 0, peeled = 0;
  for (uint64_t seed = 0; seed < (wanted ? std::strtoull(wanted, nullptr, 10) : 18); ++seed) {
    const RowsProgram program(seed);
    INFO("seed " << seed << " on " << to_string(Tensor(program.arguments[0]).type()));
    check_rows_program(program.arguments, program.body);
    const std::vector<Kernel> kernels = gpu_kernels(program.arguments, program.body, true);
    in_chunks += std::ranges::any_of(kernels, finds_maximum_and_sum_in_chunks);
    in_bands += std::ranges::any_of(kernels, has_bands);
    peeled += std::ranges::any_of(kernels, is_peeled);
  }
  CHECK(in_chunks >= 4);
  CHECK(in_bands >= 4);
  CHECK(peeled >= 4);
}

TEST_CASE("explain counts what a gather reads and a scatter writes", "[rows][host]") {
  const auto bytes = [](std::string_view types, std::string_view body) {
    const Data arguments = tensors(types);
    return explain(*graph_for(arguments, body), arguments, cpu_machine).at(0).steps.at(0).bytes;
  };
  CHECK(bytes("f32[1000,64] i64[50]", "return embedding(x, y)") == 50 * (8 + 2 * 64 * 4));
  CHECK(bytes("f32[10,64] i64[50]", "return embedding(x, y)") == 50 * (8 + 64 * 4) + 10 * 64 * 4);
  CHECK(bytes("f32[20,1000] i64[20,3]", "return gather(x, 1, y)") == 60 * (8 + 2 * 4));
  CHECK(bytes("f32[1000,64] i64[50] f32[50,64]", "return index_copy_(x, 0, y, z)") == 50 * (8 + 2 * 64 * 4));
}

}  // namespace
}  // namespace braze::detail::test
