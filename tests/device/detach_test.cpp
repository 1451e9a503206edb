// Writes through detached views, which share memory with a tensor but not its gradient.

#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/pipeline.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

std::unique_ptr<Graph> printed_after(Stage stage, const Graph& graph, const Data& arguments) {
  return parse_graph(to_string(*lower_through(stage, graph, arguments)));
}

Datum gradients_of(const Graph& graph, const Data& arguments) {
  return Datum::list(
      interpret_with_gradients(graph, testing::copy_arguments(arguments), {0, 1}, {}).gradients);
}

TEST_CASE("a detached view keeps the gradient that was written through it") {
  const Data arguments{testing::tensor_of({2}, {1, 2}), testing::tensor_of({2}, {5, 7})};
  const auto later_write =
      script("%x, %y", "z = mul(x, 2); d = detach(z); add_(d, mul(y, 3)); add_(z, 5); return d, z");
  testing::assert_close(gradients_of(*later_write, arguments),
                        Datum::list({testing::tensor_of({2}, {2, 2}), testing::tensor_of({2}, {3, 3})}));

  for (const auto& graph :
       {later_write, script("%x, %y", "return add_(floor_divide(x, 3), y)"),
        script("%x, %y", "d = detach(x); copy_(d, y); neg_(y); mul_(x, y); return d, x")}) {
    INFO(to_string(*graph));
    const testing::TraceCheck check{.devices = devices(), .reference = graph.get()};
    CHECK_NOTHROW(testing::check_trace(*graph, arguments, check));
    for (const Stage stage : {Stage::functionalise, Stage::simplify})
      CHECK_NOTHROW(testing::check_trace(*printed_after(stage, *graph, arguments), arguments, check));
  }
}

TEST_CASE("lowering keeps the gradients of any three writes to a tensor and its detached views", "[host]") {
  const std::string views =
      "d = detach(z); e = detach(d); s = slice(z, 0, 1, 3, 1); t = slice(d, 0, 2, 4, 1)";
  const std::string destinations = "zdest";
  const Data arguments = tensors("f64[4] f64[]");
  for (const char* root : {"z = mul(x, x)", "z = alias(x)"}) {
    for (int choice = 0; choice < 5 * 5 * 5; ++choice) {
      const std::string body = fmt::format(
          "{}; {}; mul_({}, y); add_({}, sin(y)); mul_({}, exp(y)); return z, e, s, t, mul(d, d)", root,
          views, destinations[choice % 5], destinations[choice / 5 % 5], destinations[choice / 25]);
      INFO(body);
      const auto graph = script("%x, %y", body);
      for (const Stage stage : {Stage::functionalise, Stage::simplify}) {
        const auto lowered = printed_after(stage, *graph, arguments);
        CHECK_NOTHROW(testing::assert_equivalent(*lowered, *graph, arguments));
        CHECK_NOTHROW(
            testing::assert_close(gradients_of(*lowered, arguments), gradients_of(*graph, arguments)));
      }
    }
  }
}

}  // namespace
}  // namespace braze::detail::test
