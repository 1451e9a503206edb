// Writes through detached views, which share memory with a tensor but not its gradient.

#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/write_out.h"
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

/// A tensor z, and five views of it that have one letter each.
constexpr std::string_view views =
    "d = detach(z); e = detach(d); s = slice(z, 0, 1, 3, 1); t = slice(d, 0, 2, 4, 1); u = detach(s)";

/// Calls `check` with every choice of three of those tensors.
void for_any_three(const std::function<void(char, char, char)>& check) {
  constexpr std::string_view names = "zdestu";
  for (const char a : names)
    for (const char b : names)
      for (const char c : names) check(a, b, c);
}

void check_lowered(const std::string& body) {
  INFO(body);
  const Data arguments = tensors("f64[4] f64[]");
  const auto graph = script("%x, %y", body);
  for (const Stage stage : {Stage::functionalise, Stage::simplify}) {
    const auto lowered = printed_after(stage, *graph, arguments);
    CHECK_NOTHROW(testing::assert_close(
        Datum::list(flatten(interpret(*lowered, testing::copy_arguments(arguments)).results)),
        Datum::list(flatten(interpret(*graph, testing::copy_arguments(arguments)).results))));
    CHECK_NOTHROW(testing::assert_close(gradients_of(*lowered, arguments), gradients_of(*graph, arguments)));
  }
}

TEST_CASE("lowering keeps the gradients of any three writes to a tensor and its detached views", "[host]") {
  for (const char* root : {"z = mul(x, x)", "z = alias(x)"})
    for_any_three([&](char a, char b, char c) {
      check_lowered(fmt::format(
          "{}; {}; mul_({}, y); add_({}, sin(y)); mul_({}, exp(y)); return z, e, s, t, u, mul(d, d)", root,
          views, a, b, c));
    });
}

TEST_CASE("lowering keeps a gradient inside a graph, by any detached view after any two writes", "[host]") {
  for_any_three([&](char a, char b, char by) {
    const std::string body = fmt::format(
        "z = mul(x, x); {0}; p = sum(sin({3})); mul_({1}, y); q = sum(exp({3})); add_({2}, sin(y)); "
        "return grad([add(add(p, q), add(sum(cos({3})), sum(add(mul(z, 3), d))))], [{3}])",
        views, a, b, by);
    // PyTorch forgets the uses of a slice before a write that leaves the slice's gradient alone.
    const bool is_forgotten = (by == 's' && b != 's' && b != 'z') || (by == 't' && b != 't' && b != 'd');
    if (is_forgotten)
      CHECK_THROWS_WITH(interpret(*script("%x, %y", body), tensors("f64[4] f64[]")),
                        mentions("a view whose memory was written to"));
    else
      check_lowered(body);
  });
}

}  // namespace
}  // namespace braze::detail::test
