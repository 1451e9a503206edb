// Plans, guards, control flow, overlap, faults, randomness and accuracy, on every back end.

#include <braze/testing.h>

#include <cmath>
#include <thread>

#include "fuser/passes/add_relu.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/backward_call.h"
#include "runtime/compile/explain.h"
#include "runtime/compile/write_out.h"
#include "runtime/cpu/backoff.h"
#include "runtime/cpu/cpu.h"
#include "runtime/exec/random.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

using testing::assert_close;
using testing::copy_arguments;

Data call(const Executor& function, const Data& arguments, Device& device, Report* report = nullptr) {
  return function.call(copy_arguments(arguments, device), device, report);
}

void check_forward(const std::shared_ptr<const Graph>& graph, const Data& arguments, Device* device) {
  CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.gradients = false, .devices = {device}}));
}

double first_element(const Datum& tensor) { return Tensor(tensor).to_host().get(0).to_double(); }

TEST_CASE("new sizes and new float arguments compile nothing") {
  const Executor function(script("%x, %rate : float", "return mul(mean(x, [0], true), sub(1, rate))"));
  for (Device* device : devices()) {
    Report report;
    call(function, {tensors("f32[10,64]")[0], Scalar(0.5)}, *device, &report);
    const int64_t compiled = cache_statistics().compilations;
    for (const int rows : {10, 11, 13}) {
      const Data arguments{testing::random_tensor({rows, 64}), Scalar(0.01 * rows)};
      assert_close(call(function, arguments, *device, &report)[0],
                   interpret(function.graph(), arguments).results[0]);
    }
    CHECK(cache_statistics().compilations == compiled);
    CHECK(report.plans == 3);
  }
}

TEST_CASE("a float argument means what the same constant does") {
  const Tensor x = testing::tensor_of({1, 4}, std::vector<double>{-HUGE_VAL, -0.0, -1, 4});
  const Executor power(script("%x, %p : float", "y = pow(x, p); return y, reciprocal(y)"));
  const Executor padded(script("%x, %p : float", "return pad(x, [1, 1], \"reflect\", p)"));
  for (Device* device : devices()) {
    for (const double p : {0.5, -0.5, 1.5}) {
      const Data got = call(power, {x, Scalar(p)}, *device),
                 want = interpret(power.graph(), {x, Scalar(p)}).results;
      for (const int i : {0, 1}) assert_close(got[i], want[i]);
    }
    CHECK(first_element(call(padded, {x, Scalar(0.0)}, *device)[0]) == 0);
    CHECK_THROWS_WITH(first_element(call(padded, {x, Scalar(1.0)}, *device)[0]),
                      mentions("cannot take a value"));
  }
}

TEST_CASE("a short loop is unrolled, and a long one compiles its body once") {
  const auto graph = script("%x, %n : int", R"(go = true
    %y = prim::Loop(%n, %go, %x)
    block0(%i : int, %a):
      b = tanh(add(a, i))
      -> (%go, %b)
    return y)");
  for (Device* device : devices()) {
    const Executor function(graph);
    for (const auto& [trips, kernels] : {std::pair(16, 1), std::pair(0, 0), std::pair(100, 100)}) {
      const Data arguments{tensors("f32[20]")[0], Scalar(trips)};
      const int64_t compiled = cache_statistics().compilations;
      Report report;
      assert_close(call(function, arguments, *device, &report)[0], interpret(*graph, arguments).results[0]);
      CHECK(report.kernels == kernels);
      CHECK(report.plans <= 4);
      CHECK(cache_statistics().compilations <= compiled + 1);
    }
    CHECK_NOTHROW(testing::check_trace(*graph, {tensors("f32[20]")[0], Scalar(40)}, {.devices = {device}}));
  }
}

TEST_CASE("a long loop can index by its counter and fill a list") {
  const auto graph = script("%x", R"(go = true; n = size(x, 0); rows = []; start = select(x, 0, 0)
    %last = prim::Loop(%n, %go, %start)
    block0(%i : int, %state):
      next = tanh(add(state, select(x, 0, i)))
      append(rows, next)
      -> (%go, %next)
    return stack(rows, 0), last)");
  for (Device* device : devices()) {
    const int64_t compiled = cache_statistics().compilations;
    check_forward(graph, tensors("f32[70,8]"), device);
    CHECK(cache_statistics().compilations <= compiled + 4);
  }
}

TEST_CASE("a loop on data runs, and asking for its gradient names it") {
  const auto graph = script("%x", R"(most = 1000; go = Bool(gt(sum(abs(x)), 0.1))
    %y = prim::Loop(%most, %go, %x)
    block0(%i : int, %a):
      b = mul(a, 0.5); again = Bool(gt(sum(abs(b)), 0.1))
      -> (%again, %b)
    return y)");
  for (Device* device : devices()) {
    check_forward(graph, tensors("f32[20]"), device);
    CHECK_THROWS_WITH(
        Executor(graph).call_with_gradients(copy_arguments(tensors("f32[20]"), *device), {0}, {}, *device),
        mentions("script.ir:8:") && mentions("cannot differentiate") && mentions("prim::Loop"));
  }
}

TEST_CASE("a long graph that the host must stop in again and again keeps its lists, views and writes") {
  std::string body = "rows = []; first = select(x, 0, 0); v0 = neg(first)\n";
  for (int i = 0; i < 300; ++i)
    body += fmt::format(R"(go{0} = Bool(gt(sum(v{0}), 0))
      %v{1} = prim::If(%go{0})
      block0():
        append(rows, v{0}); low{0} = sub(v{0}, 0.75)
        -> (%low{0})
      block1():
        neg_(first); high{0} = add(v{0}, 0.5)
        -> (%high{0})
      )",
                        i, i + 1);
  for (Device* device : devices())
    check_forward(script("%x", body + "return stack(rows, 0), v300, first, 2"), tensors("f32[2,4]"), device);
}

TEST_CASE("a write to no elements of a known number leaves it as it was", "[host]") {
  const auto graph = script("%x", R"(%c : Long() = prim::Constant[value={1}]()
    n = reshape(clone(c), [1]); fill_(slice(n, 0, 0, 0, 1), 0); return select(x, 0, Int(n)))");
  for (Device* device : devices()) check_forward(graph, tensors("f32[2,4]"), device);
}

TEST_CASE("arguments that overlap give eager results, even after a call with disjoint ones") {
  const Executor function(script("%x, %y", "add_(x, y); mul_(y, 2); return sub(x, y)"));
  const Tensor whole(tensors("f32[100]")[0]);
  for (Device* device : devices()) {
    for (const int64_t shift : {48, 0, 4, 48}) {
      const Data arguments{whole.view({48}, {1}), whole.view({48}, {1}, shift)};
      const Data given = copy_arguments(arguments, *device), expected = copy_arguments(arguments);
      Report report;
      assert_close(function.call(given, *device, &report)[0],
                   interpret(function.graph(), expected).results[0]);
      assert_close(Datum::list(given), Datum::list(expected));
      CHECK((report.kernels == 1) == (shift == 48));
    }
  }
}

TEST_CASE("writes reach constants and expanded tensors as they do in eager mode") {
  for (Device* device : devices()) {
    // The cast of a number is memory of its own, not the 0 that x is compared with.
    check_forward(
        script(
            "%x",
            "%z : Long() = prim::Constant[value={0}](); c = to(z, f32); add_(c, sum(x)); return c, gt(x, 0)"),
        tensors("f32[4]"), device);
    check_forward(script("%x", "add_(select(expand(x, [3, 4]), 0, 1), 1); return neg(x)"), tensors("f32[4]"),
                  device);
    check_forward(
        script("%x",
               "%c : Float() = prim::Constant[value={0}](); add_(c, sum(x)); return mul(x, c), relu(x)"),
        tensors("f32[4]"), device);
  }
}

TEST_CASE("a division by zero is a located error, and the device works on") {
  const Executor function(script("%x, %y", "return floor_divide(x, y)"));
  const Data bad{tensors("i32[50]")[0], testing::random_tensor({50}, DType::i32, 0, 0, 3)};
  const Data good{bad[0], testing::random_tensor({50}, DType::i32, 0, 1, 3)};
  for (Device* device : devices()) {
    CHECK_THROWS_WITH(first_element(call(function, bad, *device)[0]),
                      mentions("script.ir:2:") && mentions("zero"));
    assert_close(call(function, good, *device)[0], interpret(function.graph(), good).results[0]);
    // Lanes that a mask turns off divide by the 0 that they load, and must not fault.
    check_forward(script("%x, %y", "return constant_pad_nd(floor_divide(x, y), [3, 2], 0)"), good, device);
  }
}

TEST_CASE("a saved gradient refuses sizes that it was not made for") {
  const auto forward = script("%x", "return mean(x)");
  const Executor backward(parse_graph(to_string(*derivative_graph(*forward, tensors("f32[4]"), {{0}}))));
  for (Device* device : devices()) {
    const Data fitting = tensors("f32[4] f32[]");
    CHECK(first_element(call(backward, fitting, *device)[0]) == first_element(fitting[1]) / 4);
    CHECK_THROWS_WITH(call(backward, tensors("f32[5] f32[]"), *device), mentions("%x") && mentions("5"));
  }
}

TEST_CASE("a fused graph that has lost a detach refuses gradients, also after more lowering", "[host]") {
  const Data x = tensors("f32[4]");
  const auto fused = lower_through(Stage::fuse, *script("%x", "return mul(x, detach(x))"), x);
  const Executor function(lower_through(Stage::simplify, *fused, x));
  CHECK_NOTHROW(function.call(x));
  CHECK_THROWS_WITH(function.call_with_gradients(x, {0}, {}), mentions("aten::detach"));
  CHECK_THROWS_WITH(interpret_with_gradients(*fused, x, {0}, {}), mentions("aten::detach"));
  CHECK_NOTHROW(testing::check_trace(*lower_through(Stage::fuse, *script("%x", "return mul(x, x)"), x), x));
}

TEST_CASE("the evaluator rounds each sum of gradients, as PyTorch and compiled code do") {
  // In bfloat16, 0.375 + 256 - 256 is 0.
  const auto graph = script("%x", "a = mul(sub(x, x), 256); return add(a, mul(x, 0.375))");
  const Data x = tensors("bf16[2]");
  CHECK(first_element(interpret_with_gradients(*graph, x, {0}, {}).gradients[0]) == 0);
  CHECK_NOTHROW(testing::check_trace(*graph, x, {.devices = devices()}));

  // But 256 + 1 is 256, so the rows of an expanded tensor must not be added one by one.
  const auto rows = script("%x", "return stack(unbind(expand(x, [400, 2]), 0), 0)");
  CHECK(first_element(interpret_with_gradients(*rows, x, {0}, {}).gradients[0]) == 400);
}

TEST_CASE("a result that is cut from a larger temporary starts its own memory") {
  const Executor function(script("%x", R"(return pad(x, [0, 1, -1, -1], "circular"))"));
  const Data x = tensors("f32[1,4,3]");
  CHECK(Tensor(interpret(function.graph(), x).results[0]).offset() == 0);
  for (Device* device : devices()) CHECK(Tensor(call(function, x, *device)[0]).offset() == 0);
}

TEST_CASE("forward and backward as two calls agree with one, and store no dropout mask") {
  const auto graph =
      script("%x, %y", "return dropout(layer_norm(gelu(x), [32], y, None, 1e-5, true), 0.25, true)");
  const Data arguments = tensors("f32[6,32] f32[32]"), cotangents = tensors("f32[6,32]");
  const Executor function(copy_graph(*graph));
  for (const Saved& saved : saved_for_backward(*graph, arguments, {0, 1}))
    CHECK((saved.input >= 0 || saved.type.tensor.numel() <= 6));
  for (Device* device : devices()) {
    set_seed(7);
    const Interpretation expected = interpret_with_gradients(*graph, arguments, {0, 1}, cotangents);
    set_seed(7);
    Data results, again;
    const BackwardCall backward =
        function.call_forward(copy_arguments(arguments, *device), {0, 1}, results, *device);
    function.call_forward(copy_arguments(arguments, *device), {0, 1}, again, *device);
    const Tensor later(again[0]);
    assert_close(results[0], expected.results[0]);
    CHECK_FALSE(compare(later.to_host(), Tensor(expected.results[0]).to_host()).complaint.empty());
    assert_close(Datum::list(backward.run(copy_arguments(cotangents, *device))),
                 Datum::list(expected.gradients));
  }
}

TEST_CASE("one seed gives one set of random numbers, however the graph is fused") {
  const auto graph = script(
      "%x", "return t(dropout(x, 0.5, true)), rand_like(x), add(randn_like(x), rrelu(x, 0.1, 0.3, true))");
  for (Device* device : devices())
    for (const bool fuse : {true, false})
      CHECK_NOTHROW(testing::check_trace(*graph, tensors("f32[33,20]"),
                                         {.devices = {device}, .options = {.fuse = fuse}}));
}

TEST_CASE("Hessian-vector products: the tangent of a gradient is the gradient of a gradient") {
  const Data point = tensors("f64[3,5] f64[]"), direction = {tensors("f64[] f64[3,5]")[1]};
  const auto gradient =
      derivative_graph(*script("%x", "return sum(mul(softmax(x, 1), sin(x)))"), {point[0]}, {{0}});
  const Data all{point[0], point[1], direction[0]};
  for (Device* device : devices()) {
    CHECK_NOTHROW(testing::gradcheck(*gradient, point, 1e-6, 1e-6, *device));
    assert_close(
        call(Executor(derivative_graph(*gradient, point, {{0}, {}, Mode::forward})), all, *device)[0],
        call(Executor(derivative_graph(*gradient, point, {{0}})), all, *device)[0]);
  }
}

TEST_CASE("long sums stay accurate, and variance is stable under a large mean") {
  const Data large_mean{testing::random_tensor({1500, 1000}, DType::f32, 0, 9999, 10001)};
  for (Device* device : devices())
    for (const char* body : {"return sum(x), sum(x, [0]), sum(reshape(x, [-1, 2]), [0])",
                             "return var(x), var(x, [1]), var(x, [0])"})
      CHECK_NOTHROW(testing::check_trace(*script("%x", body), large_mean,
                                         {.tolerance = {2e-5}, .gradients = false, .devices = {device}}));
}

TEST_CASE("reductions give the same bits with any number of threads", "[host]") {
  const Executor function(script("%x", "return sum(x), sum(x, [0]), softmax(x, 1)"));
  const Data arguments = tensors("f32[700,900]");
  cpu::set_threads(1);
  const Datum alone = Datum::list(function.call(arguments));
  for (const int threads : {2, 3, 7}) {
    cpu::set_threads(threads);
    CHECK_NOTHROW(assert_close(Datum::list(function.call(arguments)), alone, {0}));
  }
  cpu::set_threads(0);
}

TEST_CASE("threads are set aside while waiting for them costs more than they save", "[host]") {
  using std::chrono::milliseconds;
  const auto at = [](int time) { return cpu::Backoff::Clock::time_point(milliseconds(time)); };
  cpu::Backoff backoff;
  backoff.record(at(0), at(10), milliseconds(1));
  backoff.record(at(10), at(20), milliseconds(20));
  backoff.record(at(20), at(30), milliseconds(1));
  CHECK(backoff.allows_threads(at(30)));
  backoff.record(at(30), at(40), milliseconds(1));
  CHECK_FALSE(backoff.allows_threads(at(100)));
  CHECK(backoff.allows_threads(at(200)));
}

TEST_CASE("many threads can call one function, which plans once") {
  const Data arguments = tensors("f32[64,9]");
  for (Device* device : devices()) {
    const Executor function(script("%x", "return softmax(x, 0)"));
    std::vector<Report> reports(6);
    Data results(reports.size());
    {
      std::vector<std::jthread> threads;
      for (size_t i = 0; i < reports.size(); ++i)
        threads.emplace_back([&, i] { results[i] = call(function, arguments, *device, &reports[i])[0]; });
    }
    int64_t plans = 0;
    for (const Report& report : reports) plans += report.plans;
    CHECK(plans == 1);
    for (const Datum& result : results)
      assert_close(result, interpret(function.graph(), arguments).results[0]);
  }
}

TEST_CASE("the harness tests a pass, as the manual shows") {
  const std::string text = script_text("%x, %y", "return relu(add(x, y, 1))");
  const auto original = parse_graph(text), graph = parse_graph(text);
  REQUIRE(fuse_add_relu(*graph));
  CHECK_NOTHROW(
      braze::testing::FileCheck().check("aten::_add_relu").check_not("aten::relu").run(to_string(*graph)));
  const Data arguments{testing::random_tensor({4, 5}), testing::random_tensor({5})};
  CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.reference = original.get()}));
  for (Device* device : devices()) CHECK_NOTHROW(testing::assert_kernels(*graph, arguments, 1, *device));
}

TEST_CASE("the harness reports what is wrong", "[host]") {
  const Data x = tensors("f64[2,3]");
  const auto negated = script("%x", "return neg(x)");
  CHECK_THROWS_WITH(assert_close(interpret(*negated, x).results[0], x[0]),
                    mentions("6 of 6") && mentions("the worst, at ["));
  CHECK_THROWS_WITH(assert_close(tensors("f32[2,3]")[0], x[0]), mentions("Float(2, 3), not Double(2, 3)"));
  CHECK_THROWS_WITH(testing::assert_kernels(*negated, x, 2), mentions("launches 1 kernels, not 2"));
  CHECK_THROWS_WITH(testing::gradcheck(*script("%x", "return mul(x, detach(x))"), x),
                    mentions("finite differences"));
  const auto differs = [&](const char* body) {
    testing::check_trace(*script("%x", body), x, {.reference = negated.get()});
  };
  CHECK_THROWS_WITH(differs("return abs(x)"), mentions("result 0 differs"));
  CHECK_THROWS_WITH(differs("return clone(neg_(x))"), mentions("argument 0 differs"));
  CHECK_THROWS_WITH(differs("return neg(detach(x))"), mentions("gradient 0 differs"));
  CHECK_THROWS_WITH(testing::check_trace(*script("%x", "return x"), x,
                                         {.reference = script("%x", "return clone(x)").get()}),
                    mentions("share memory"));
}

}  // namespace
}  // namespace braze::detail::test
