#include "ir/ops/builder/custom.h"

#include <cmath>

#include "ir/ops/builder/math.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"
#include "tests/runtime/support.h"

namespace braze::detail::test {
namespace {

/// a * sin(b) + c.
[[maybe_unused]] const CustomOp& wave = define_custom({
    .name = "wave",
    .arity = 3,
    .cuda = "$<0> * sin$f($<1>) + $T($<2>)",
    .f32 = [](const float* x) { return x[0] * std::sin(x[1]) + x[2]; },
    .f64 = [](const double* x) { return x[0] * std::sin(x[1]) + x[2]; },
    .partials =
        [](std::vector<Expr> x, Expr result) {
          return std::vector{apply(Pointwise::sin, x[1]), x[0] * apply(Pointwise::cos, x[1]),
                             result.builder().literal(1, result.dtype())};
        },
});

const CustomOp& twice = define_custom({.name = "twice", .cuda = "2 * $<0>", .f64 = [](const double* x) {
                                         return *x < 0 ? throw std::domain_error("negative") : 2 * *x;
                                       }});
[[maybe_unused]] const CustomOp& thrice =
    define_custom({.name = "thrice", .f32 = [](const float* x) { return 3 * *x; }});

}  // namespace

TEST_CASE("a custom op fuses, broadcasts, promotes and differentiates") {
  const auto graph = script("%a, %b", R"(return sum(exp(braze::custom(a, b, 0.5, "wave")), [1]))");
  for (const char* types : {"f32[5,37] f32[37]", "f64[3,1] i32[3,9]", "f16[2,8] f16[]"})
    testing::check_trace(*graph, tensors(types), {.devices = devices()});
  for (Device* device : devices()) {
    testing::assert_kernels(*graph, tensors("f32[5,37] f32[37]"), 1, *device);
    testing::gradcheck(*graph, tensors("f64[2,3] f64[3]"), 1e-6, 1e-6, *device);
    const Executor once(script("%x", R"(return braze::custom(2., x, x, "wave"))"));
    const Tensor one = testing::tensor_of({}, {1}, DType::f64).copy_to(*device);
    CHECK(std::abs(values_of(once.call({one}, *device)[0])[0] - (2 * std::sin(1.0) + 1)) < 1e-14);
  }
}

TEST_CASE("custom ops that share a kernel's source keep their own functions", "[host]") {
  const auto run = [](const char* body, const Tensor& x) {
    const auto graph = script("%x", body);
    const Values got = values_of(Executor(graph).call({x})[0]);
    CHECK(values_of(interpret(*graph, {x}).results[0]).back() == got.back());
    return got;
  };
  CHECK(run(R"(return braze::custom(x, "twice"))", counting({3})) == Values{0, 2, 4});
  CHECK(run(R"(return braze::custom(x, "thrice"))", counting({3})) == Values{0, 3, 6});
  CHECK(run(R"(return add(braze::custom(x, "thrice"), braze::custom(x, "twice")))", counting({2}))[1] == 5);
  CHECK(std::isnan(run(R"(return braze::custom(x, "twice"))", testing::tensor_of({2}, {-1, 1}))[0]));
}

TEST_CASE("a graph holds a custom op by name", "[host]") {
  const Data x = {counting({3})};
  std::string text =
      to_string(*lower_through(Stage::fuse, *script("%x", R"(return braze::custom(x, "twice"))"), x));
  CHECK(values_of(Executor(parse_graph(text)).call(x)[0]) == Values{0, 2, 4});
  text.replace(text.find("twice"), 5, "absent");
  CHECK_THROWS_WITH(Executor(parse_graph(text, "saved.ir")).call(x),
                    mentions("saved.ir:") && mentions("'absent', which this program has not defined"));
}

TEST_CASE("what a custom op lacks is reported") {
  const Executor function(script("%x", R"(return braze::custom(x, "thrice"))"));
  CHECK_THROWS_WITH(function.call(tensors("f64[2]")), mentions("no host function for Double"));
  CHECK_THROWS_WITH(function.call_with_gradients(tensors("f32[2]"), {0}, {}), mentions("no derivative"));
  CHECK_THROWS_WITH(Executor(script("%x", R"(return braze::custom(x, x, "twice"))")).call(tensors("f32[2]")),
                    mentions("needs 1 operands"));
  CHECK_THROWS_WITH(Executor(script("%x", "return braze::custom(x, x)")).call(tensors("f32[2]")),
                    mentions("and then a name"));
  CHECK_THROWS_WITH(define_custom(twice), mentions("defined already"));
  CHECK_THROWS_WITH(define_custom({.name = "bad", .cuda = "$<1>"}), mentions("$<0> to $<0>"));
  CHECK_THROWS_WITH(define_custom({.name = "bad", .arity = 9, .cuda = "1"}), mentions("1 to 8"));

  static const CustomOp& on_gpu = define_custom({.name = "on_gpu", .cuda = "$<0> + 1"});
  const Executor other(script("%x", fmt::format(R"(return braze::custom(x, "{}"))", on_gpu.name)));
  CHECK_THROWS_WITH(other.call(tensors("f32[2]")), mentions("no host function"));
  for (Device* device : devices()) {
    if (device->is_host()) continue;
    CHECK_THROWS_WITH(function.call({counting({2}, *device)}, *device), mentions("no CUDA template"));
    CHECK(values_of(other.call({counting({2}, *device)}, *device)[0]) == Values{1, 2});
  }
}

}  // namespace braze::detail::test
