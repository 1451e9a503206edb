// Results that rounding, overflow or a copy in place of a view would spoil, on every back end.

#include <cmath>

#include "ir/ops/default_dtype.h"
#include "runtime/compile/executor.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

using testing::tensor_of;

/// The reference evaluator and every device give these results.
void check_everywhere(const Graph& graph, const Data& arguments, const Data& expected, double tolerance,
                      bool gradients) {
  CHECK_NOTHROW(
      testing::assert_close(Datum::tuple(interpret(graph, testing::copy_arguments(arguments)).results),
                            Datum::tuple(expected), {tolerance}));
  CHECK_NOTHROW(testing::check_trace(graph, arguments,
                                     {.tolerance = {tolerance},
                                      .gradients = gradients,
                                      .gradient_tolerance = Tolerance{1e-4},
                                      .devices = devices()}));
}

void check_everywhere(std::string_view body, const Data& arguments, const Data& expected,
                      double tolerance = 0, bool gradients = false) {
  INFO(body);
  check_everywhere(*graph_for(arguments, body), arguments, expected, tolerance, gradients);
}

Tensor row_of(const std::vector<double>& values, DType dtype = DType::f32) {
  return tensor_of({std::ssize(values)}, values, dtype);
}

TEST_CASE("equal elements have a deviation of exactly 0") {
  for (const DType dtype : {DType::f32, DType::f64})
    for (const int64_t length : {7, 768}) {
      const std::vector<double> levels = {101325.3, 0.1, -3e12, 1e-25, dtype == DType::f32 ? 3e38 : 1e308};
      std::vector<double> values;
      for (const double level : levels) values.insert(values.end(), length, level);
      const Shape sizes = {1, std::ssize(levels), length};
      const Tensor zeros = tensor_of(sizes, std::vector<double>(values.size()), dtype);
      check_everywhere(
          fmt::format(
              "s, m = std_mean(x, [0, 2], true, false); return layer_norm(x, [{}]), group_norm(x, 5), "
              "batch_norm(x, None, None, None, None, true, 0.1, 0.00001, false), s, m",
              length),
          {tensor_of(sizes, values, dtype)},
          {zeros, zeros, zeros, row_of({0, 0, 0, 0, 0}, dtype), row_of(levels, dtype)});
    }
}

TEST_CASE("normalising one element leaves the gradient of its other uses as it is") {
  const Data x = {tensor_of({3, 1}, {0.7, -2.3, 5.1})};
  const Data weights = {tensor_of({3, 1}, {0.813866, 1.234567, -0.345678})};
  const auto graph = graph_for(x, "return add(x, layer_norm(x, [1]))");
  CHECK_NOTHROW(
      testing::assert_close(interpret_with_gradients(*graph, x, {0}, weights).gradients[0], weights[0], {0}));
  check_everywhere(*graph, x, x, 0, true);
}

TEST_CASE("a variance is right where the mean is not a float") {
  check_everywhere("return var(x, false)", {row_of({0x1p24, 0x1p24 + 2})}, {tensor_of({}, {1})}, 1e-6);
}

TEST_CASE("a deviation is right where its square is not a float") {
  for (const double size : {0x1p70, 0x1p-80})
    check_everywhere("return div(std(x, true), select(x, 0, 0))", {row_of({size, -size, 0})},
                     {tensor_of({}, {1})}, 1e-6);
}

TEST_CASE("a scatter keeps a small term that comes after large ones which cancel") {
  for (const auto& [dtype, large] : {std::pair(DType::f32, 3e19), std::pair(DType::f64, 1e35)})
    check_everywhere(
        "return index_add(x, 0, y, z)",
        {row_of({0, 1}, dtype), row_of({0, 1, 0, 0}, DType::i64), row_of({large, 2, -large, 7}, dtype)},
        {row_of({7, 3}, dtype)});
}

TEST_CASE("sigmoid reaches 1 where PyTorch's does") {
  check_everywhere("return eq(sigmoid(x), 1)", {row_of({16, 17, 30})}, {row_of({0, 1, 1}, DType::boolean)});
}

TEST_CASE("prod does not overflow in a lane that has all the large factors") {
  std::vector<double> factors;
  for (int i = 0; i < 8; ++i) factors.insert(factors.end(), {0x1p-70, 0x1p70});
  for (const DType dtype : {DType::f32, DType::bf16})
    check_everywhere("return prod(x), prod(x, [1])", {tensor_of({2, 8}, factors, dtype)},
                     {tensor_of({}, {1}, dtype), row_of({1, 1}, dtype)});
}

TEST_CASE("cumprod overflows only where its results do") {
  const char* body = "return cumprod(x, 0)";
  check_everywhere(body, {row_of({1, -2, 3, 4, 5, 0.5, 7})}, {row_of({1, -2, -6, -24, -120, -60, -420})}, 0,
                   true);
  check_everywhere(body, {row_of({0x1p-900, 0x1p800, 0x1p800, 0x1p-700, 3}, DType::f64)},
                   {row_of({0x1p-900, 0x1p-100, 0x1p700, 1, 3}, DType::f64)});
  check_everywhere(body, {row_of({2, HUGE_VAL, -1, 0})}, {row_of({2, HUGE_VAL, -HUGE_VAL, NAN})});
  std::vector<double> growth(300, 100);
  growth[0] = 0;
  check_everywhere(body, {row_of(growth)}, {row_of(std::vector<double>(300))}, 0, true);
}

TEST_CASE("windows and einsum's diagonals share their operand's memory") {
  const Tensor ramp = row_of({1, 2, 3, 4, 5});
  check_everywhere("a = clone(x); u = unfold(a, 0, 3, 2); b = mul_(a, 10); return mul(u, 1)", {ramp},
                   {tensor_of({2, 3}, {10, 20, 30, 30, 40, 50})}, 0, true);
  check_everywhere("a = clone(x); b = mul_(unfold(a, 0, 2, 3), 10); return a", {ramp},
                   {row_of({10, 20, 3, 40, 50})}, 0, true);
  check_everywhere("u = unfold(x, 0, 3, 2); b = mul_(select(u, 0, 1), 10); return u", {ramp},
                   {tensor_of({2, 3}, {1, 2, 30, 30, 40, 50})});
  check_everywhere("a = clone(x); b = mul_(einsum(\"ii->i\", [a]), 10); return a",
                   {tensor_of({2, 2}, {1, 2, 3, 4})}, {tensor_of({2, 2}, {10, 2, 3, 40})}, 0, true);
  CHECK_THROWS_WITH(interpret(*graph_for({ramp}, "return add_(unfold(x, 0, 3, 2), 1)"), {ramp}),
                    mentions("share memory"));
}

TEST_CASE("the scatter of a view keeps its operand's gaps") {
  const Tensor x = tensor_of({2, 3}, {1, 2, 3, 4, 5, 6});
  for (const auto& [part, expected] : {std::pair{"0, 2, 1", tensor_of({2, 2}, {4, 5, 4, 5})},
                                       std::pair{"0, 3, 2", tensor_of({2, 2}, {4, 6, 4, 6})}})
    check_everywhere(fmt::format("p = slice(x, 1, {}); y = select_scatter(p, select(p, 0, 1), 0, 0); "
                                 "z = mul_(flatten(y), 10); return y",
                                 part),
                     {x}, {expected}, 0, true);
  CHECK_THROWS_WITH(interpret(*graph_for({x}, "u = unfold(x, 1, 2, 1); return slice_scatter(u, u)"), {x}),
                    mentions("share memory"));
}

TEST_CASE("a compiled op follows its default dtype") {
  const Data arguments = {row_of({1, 2}, DType::i64)};
  const std::unique_ptr<Graph> graph = copy_graph(*graph_for(arguments, "return div(x, 3)"));
  set_default_dtype(*graph, DType::f64);
  check_everywhere(*graph, arguments, {row_of({1.0 / 3, 2.0 / 3}, DType::f64)}, 0, false);
}

}  // namespace
}  // namespace braze::detail::test
