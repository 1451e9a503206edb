// Steps that the host would run, in code that a gradient must see whole.

#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "runtime/compile/executor.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

Datum pair_of(double first, double second) { return testing::tensor_of({2}, {first, second}); }

/// Marks %x, makes %y from it by `step`, and returns the gradient of the sum of squares of %y. So many ops
/// lie between, which leave the value as it is.
std::shared_ptr<const Graph> gradient_across(const std::string& step, int ops_between = 0,
                                             std::string_view inputs = "%x") {
  std::string body = fmt::format("requires_grad_(x, true)\n{}\nv0 = mul(y, y)\n", step);
  for (int i = 0; i < ops_between; ++i) body += fmt::format("v{} = add(v{}, 0)\n", i + 1, i);
  return script(inputs,
                fmt::format("{}g = grad([sum(v{})], [x], None, None, true)\nreturn g", body, ops_between));
}

/// Makes the call, and gives what it did.
Report expect_first(const Executor& function, const Data& arguments, Device& device, const Datum& wanted) {
  Report report;
  const Data results = flatten(function.call(testing::copy_arguments(arguments, device), device, &report));
  CHECK_NOTHROW(testing::assert_close(results[0], wanted));
  return report;
}

const char* const doubled_or_tripled = R"(large = Bool(gt(sum(x), 5))
  %y = prim::If(%large)
  block0():
    twice = mul(x, 2)
    -> (%twice)
  block1():
    thrice = mul(x, 3)
    -> (%thrice))";

const char* const doubled_until_large = R"(most = 9223372036854775807; go = Bool(lt(sum(x), 10))
  %y = prim::Loop(%most, %go, %x)
  block0(%i : int, %a):
    b = mul(a, 2); again = Bool(lt(sum(b), 10))
    -> (%again, %b))";

TEST_CASE("a gradient sees across each step of the host, however long the graph is") {
  const std::pair<const char*, double> cases[] = {
      {doubled_or_tripled, 18},
      {"y = mul(x, Float(sum(x)))", 18},
      {"y = mul(x, sqrt(div(item(sum(x)), 0.75)))", 8},
      {"y = repeat(x, prim::ListConstruct(Int(sum(x))))", 6},
      {R"(most = 40; go = true
          %y = prim::Loop(%most, %go, %x)
          block0(%i : int, %a):
            b = neg(a)
            -> (%go, %b))",
       2},
      {R"(most = 9223372036854775807; go = true
          %y = prim::Loop(%most, %go, %x)
          block0(%i : int, %a):
            b = repeat(a, prim::ListConstruct(Int(amax(a)))); again = lt(i, 1)
            -> (%again, %b))",
       8},
      {"z = clone(x); s = Float(sum(z)); neg_(z); y = mul(z, s)", 18},
      {"y = narrow(cat([neg(x), mul(x, 2)], 0), 0, sum(gt(x, 0)), 2)", 8},
  };
  for (const auto& [step, slope] : cases)
    for (const int length : {0, 300}) {
      INFO(step << ", then " << length << " ops");
      const auto graph = gradient_across(step, length);
      for (Device* device : devices())
        expect_first(Executor(graph), {pair_of(1, 2)}, *device, pair_of(slope, 2 * slope));
      CHECK_NOTHROW(testing::check_trace(*graph, {pair_of(1, 2)}, {.devices = devices()}));
    }
}

TEST_CASE("each call takes its own branch before a gradient, with a plan for each") {
  for (Device* device : devices()) {
    const Executor function(gradient_across(doubled_or_tripled));
    expect_first(function, {pair_of(1, 2)}, *device, pair_of(18, 36));
    expect_first(function, {pair_of(3, 4)}, *device, pair_of(24, 32));
    CHECK(expect_first(function, {pair_of(2, 1)}, *device, pair_of(36, 18)).plans == 0);
    CHECK(expect_first(function, {pair_of(4, 4)}, *device, pair_of(32, 32)).plans == 0);
  }
}

TEST_CASE("a number that is read from a tensor may change without a new plan") {
  for (Device* device : devices()) {
    const Executor function(gradient_across("y = mul(x, add(Float(sum(x)), 1.))"));
    CHECK(expect_first(function, {pair_of(1, 2)}, *device, pair_of(32, 64)).plans == 1);
    CHECK(expect_first(function, {pair_of(1, 1)}, *device, pair_of(18, 18)).plans == 0);
  }
}

TEST_CASE("a branch is decided before the graph writes or draws anything") {
  const auto graph = script("%x, %count", fmt::format("add_(count, 1); noise = rand_like(x)\n{}\n"
                                                      "return mul(y, count), noise",
                                                      doubled_or_tripled));
  CHECK_NOTHROW(testing::check_trace(*graph, {pair_of(1, 2), pair_of(1, 1)}, {.devices = devices()}));
}

TEST_CASE("a gradient sees through a dict that is an argument, and the caller sees the change") {
  for (const int length : {0, 300}) {
    const auto graph = gradient_across(R"(%same : (str, Tensor)[] = prim::unchecked_cast(%data)
      braze::dict_set(same, "y", mul(x, 3)); y = braze::dict_at(data, "y"))",
                                       length, "%x, %data : (str, Tensor)[]");
    const Data arguments{pair_of(1, 2), Datum::list({Datum::tuple({std::string("kept"), pair_of(7, 8)})})};
    const auto check = [&](const Data& given, const Data& results) {
      testing::assert_close(flatten(results)[0], pair_of(18, 36));
      const Data entries = flatten({given[1]});
      REQUIRE(entries.size() == 4);
      testing::assert_close(entries[1], pair_of(7, 8));
      CHECK(entries[2].string() == "y");
      testing::assert_close(entries[3], pair_of(3, 6));
    };
    for (Device* device : devices()) {
      const Data given = testing::copy_arguments(arguments, *device);
      check(given, Executor(graph).call(given, *device));
      const Data again = testing::copy_arguments(arguments, *device);
      const ResultsAndGradients outer = Executor(graph).call_with_gradients(again, {0}, {}, *device);
      check(again, outer.results);
      testing::assert_close(outer.gradients[0], pair_of(18, 18));
    }
    const Data given = testing::copy_arguments(arguments);
    check(given, interpret(*graph, given).results);
  }
}

TEST_CASE("a list that is changed cannot be given twice", "[host]") {
  const Executor function(
      gradient_across("append(a, neg(x)); y = __getitem__(a, -1)", 0, "%x, %a : Tensor[], %b : Tensor[]"));
  const Datum list = Datum::list({pair_of(1, 1)});
  CHECK_THROWS_WITH(function.call({pair_of(1, 2), list, list}), mentions("given twice"));
  CHECK(list.items().size() == 1);
}

TEST_CASE("a gradient across a while on data is refused, at any length, and names it", "[host]") {
  for (const int length : {0, 100, 300, 3000}) {
    const auto graph = gradient_across(doubled_until_large, length);
    CHECK_THROWS_WITH(Executor(graph).call({pair_of(1, 2)}),
                      mentions("prim::Loop") && mentions("script.ir:9"));
    testing::assert_close(flatten(interpret(*graph, {pair_of(1, 2)}).results)[0], pair_of(32, 64));
  }
}

TEST_CASE("a gradient by a tensor that was made after a while on data runs") {
  const auto graph = script("%x", fmt::format("{}\nz = detach(y); requires_grad_(z, true)\n"
                                              "return grad([sum(mul(z, z))], [z])",
                                              doubled_until_large));
  for (Device* device : devices()) expect_first(Executor(graph), {pair_of(1, 2)}, *device, pair_of(8, 16));
}

/// `before`, then a loop that the host runs, then `after`.
std::shared_ptr<const Graph> around_a_step(std::string_view before, std::string_view after) {
  return script("%x, %w", fmt::format("{}\n{}\n{}", before, doubled_until_large, after));
}

TEST_CASE("requires_grad is known after a step of the host") {
  const std::pair<const char*, bool> cases[] = {{"w", true},         {"x", false}, {"y", false},
                                                {"p", true},         {"q", false}, {"add(y, p)", true},
                                                {"add_(q, p)", true}};
  for (const char* mark : {"braze::saved_requires_grad", "requires_grad_"})
    for (const auto& [tensor, wanted] : cases) {
      INFO(mark << ", " << tensor);
      const auto graph = around_a_step(fmt::format("{}(w, true); p = mul(x, w); q = neg(x)", mark),
                                       fmt::format("return prim::requires_grad({})", tensor));
      const Data arguments{pair_of(1, 2), pair_of(3, 4)};
      CHECK(interpret(*graph, arguments).results[0].number().to_bool() == wanted);
      for (Device* device : devices())
        CHECK(Executor(graph)
                  .call(testing::copy_arguments(arguments, *device), *device)[0]
                  .number()
                  .to_bool() == wanted);
    }
}

TEST_CASE("requires_grad is refused for a view whose base got a gradient after a step of the host",
          "[host]") {
  const auto graph = around_a_step("requires_grad_(w, true); q = neg(x); v = select(q, 0, 0)",
                                   "add_(q, w); return prim::requires_grad(v)");
  CHECK_THROWS_WITH(Executor(graph).call({pair_of(1, 2), pair_of(3, 4)}), mentions("cannot tell whether"));
}

TEST_CASE("a step of the host hides no write whose outcome PyTorch does not promise", "[host]") {
  const auto run = [](const char* output, const char* after) {
    const std::string before = fmt::format(
        "m = requires_grad_(repeat(w, [2, 1]), true); o = {}; c = ones_like(o); "
        "g = __getitem__(grad([o], [m], [c]), 0)",
        output);
    return Executor(around_a_step(before, after)).call({pair_of(1, 2), pair_of(3, 4)})[0];
  };
  testing::assert_close(run("mul(m, m)", "neg_(g); return select(add(g, c), 0, 0)"), pair_of(-5, -7));
  CHECK_THROWS_WITH(run("add(m, 1)", "neg_(g); return c"), mentions("autograd.grad"));
  CHECK_THROWS_WITH(run("mul(m, m)", "neg_(flatten(g)); return g"), mentions("autograd.grad"));
}

TEST_CASE("a long loop that takes gradients runs on the host only if they are by tensors of their own trip") {
  for (const bool is_own : {true, false}) {
    const auto graph = script("%x", fmt::format(R"(most = 40; go = true
      %y = prim::Loop(%most, %go, %x)
      block0(%i : int, %a):
        z = requires_grad_({}, true); b = detach(sub(z, __getitem__(grad([sum(z)], [z]), 0)))
        -> (%go, %b)
      return y)",
                                                is_own ? "detach(a)" : "a"));
    for (Device* device : devices())
      CHECK((expect_first(Executor(graph), {pair_of(1, 2)}, *device, pair_of(-39, -38)).kernels >= 40) ==
            is_own);
  }
}

TEST_CASE("an assertion on data stops no gradient, and still fails") {
  const std::string raise = R"(%same = prim::If(%holds)
    block0():
      -> (%x)
    block1():
      %text : str = prim::Constant[value="must be positive"]()
      = prim::RaiseException(%text)
      -> (%x))";
  const std::string both = R"(low = Bool(gt(amin(x), 0))
    %holds : bool = prim::If(%low)
    block0():
      high = Bool(lt(amax(x), 9))
      -> (%high)
    block1():
      no = false
      -> (%no)
    )";
  const std::string either = R"(high = Bool(gt(amin(x), 9))
    %holds : bool = prim::If(%high)
    block0():
      yes = true
      -> (%yes)
    block1():
      low = Bool(gt(amin(x), 0))
      -> (%low)
    )";
  for (const std::string& assertion :
       {"holds = Bool(all(gt(x, 0)))\n" + raise, "holds = gt(Float(amin(x)), 0.)\n" + raise, both + raise,
        either + raise, std::string(R"(holds = all(gt(x, 0)); text = "must be positive"
          = aten::_assert_async(%holds, %text))")}) {
    INFO(assertion);
    const auto graph = script("%x", assertion + "\nreturn mul(x, x)");
    const Executor printed(parse_graph(to_string(*derivative_graph(*graph, {pair_of(1, 2)}, {{0}}))));
    const Executor fused(parse_graph(to_string(*lower_through(
        Stage::fuse, *derivative_graph(*graph, {pair_of(1, 2)}, {{0}}), {pair_of(1, 2), pair_of(1, 1)}))));
    CHECK_THROWS_WITH(fused.call({pair_of(-1, 2), pair_of(1, 1)}), mentions("must be positive"));
    for (Device* device : devices()) {
      const auto gradient = [&](const Datum& x) {
        const Datum found = Executor(graph)
                                .call_with_gradients(testing::copy_arguments({x}, *device), {0}, {}, *device)
                                .gradients[0];
        return Tensor(found).to_host().get(1).to_double();
      };
      const auto printed_gradient = [&](const Datum& x) {
        const Datum found = printed.call(testing::copy_arguments({x, pair_of(1, 1)}, *device), *device)[0];
        return Tensor(found).to_host().get(1).to_double();
      };
      CHECK(gradient(pair_of(1, 2)) == 4);
      CHECK(printed_gradient(pair_of(1, 2)) == 4);
      CHECK_THROWS_WITH(gradient(pair_of(-1, 2)), mentions("must be positive"));
      CHECK_THROWS_WITH(printed_gradient(pair_of(-1, 2)), mentions("must be positive"));
    }
  }
}

}  // namespace
}  // namespace braze::detail::test
