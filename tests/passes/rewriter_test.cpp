#include "fuser/passes/access_order.h"
#include "fuser/passes/match.h"
#include "fuser/passes/rule_set.h"
#include "ir/graph/walk.h"
#include "tests/passes/pass_case.h"

namespace braze::detail::test {
namespace {

constexpr const char* rules = R"(# Rules for the tests.
graph(%x : Tensor):
  %one : int = prim::Constant[value=1]()
  %y = aten::mul(%x, %one)
  return (%y)
=>
graph(%x):
  return (%x)

# alpha is left out, so it must be 1.
graph(%x, %y):
  %n = aten::neg(%y)
  %s = aten::add(%x, %n)
  return (%s)
=>
graph(%x, %y):
  %s = aten::sub(%x, %y)
  return (%s)

graph(%x : Float(*, *)):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %order : int[] = prim::ListConstruct(%one, %zero)
  %y = aten::permute(%x, %order)
  return (%y)
=>
graph(%x):
  %y = aten::t(%x)
  return (%y)

graph(%x):
  %s = aten::sigmoid(%x)
  %y = aten::mul(%x, %s)
  return (%y, %s)
=>
graph(%x):
  %y = aten::silu(%x)
  %s = aten::sigmoid(%x)
  return (%y, %s)
)";

TEST_CASE("rules from a file") {
  const RuleSet rewriter = RuleSet().add_rules(rules, "test.rules");
  constexpr const char* permute =
      "%order : int[] = prim::Constant[value=[1, 0]]()\n %y = aten::permute(%a, %order)\n return (%y)";
  // clang-format off
  check_pass([&](Graph& graph) { return rewriter.run(graph); }, {
    {"results that are inputs", "%a",
     "%p = aten::mul(%a, %1)\n %q = aten::mul(%p, %1)\n %r = aten::abs(%q)\n return (%r)", "abs"},
    {"another constant", "%a", "%p = aten::mul(%a, %2)\n return (%p)"},
    {"a copy that is written to", "%a", "%p = aten::mul(%a, %1)\n %r = aten::relu_(%p)\n return (%r)"},
    {"a copy whose source is written to", "%a", "%p = aten::mul(%a, %1)\n %r = aten::relu_(%a)\n return (%p)"},
    {"the default spelled out", "%a, %b", "%n = aten::neg(%b)\n %s = aten::add(%a, %n, %1)\n return (%s)", "sub"},
    {"the default left out", "%a, %b", "%n = aten::neg(%b)\n %s = aten::add(%a, %n)\n return (%s)", "sub"},
    {"not the default", "%a, %b", "%n = aten::neg(%b)\n %s = aten::add(%a, %n, %2)\n return (%s)"},
    {"out= is another op", "%a, %b", "%n = aten::neg(%b)\n %s = aten::add(%a, %n, %1, %a)\n return (%s)"},
    {"an inner value as an input", "%b", "%n = aten::neg(%b)\n %s = aten::add(%n, %n)\n return (%s)"},
    {"an annotation that holds", "%a : Float(2, 3)", permute, "t", "a:Float[-1, -1]"},
    {"an annotation that fails", "%a : Double(2, 3)", permute},
    {"an annotation that is not known to hold", "%a", permute},
    {"two results", "%a : Float(1)",
     "%s = aten::sigmoid(%a)\n %y = aten::mul(%a, %s)\n return (%s, %y)", "silu sigmoid"},
    {"a result that is needed early", "%a",
     "%s = aten::sigmoid(%a)\n %e = aten::exp(%s)\n %y = aten::mul(%a, %s)\n return (%e, %y)"},
    {"one name for two values", "%a, %b", "%s = aten::sigmoid(%a)\n %y = aten::mul(%b, %s)\n return (%y)"},
  });
  // clang-format on
}

TEST_CASE("a filter decides, and only the matches that it accepts leave guards") {
  const RuleSet rewriter = RuleSet().add_rule(
      "graph(%x):\n %y = aten::abs(%x)\n return (%y)", "graph(%x):\n %y = aten::clone(%x)\n return (%y)",
      [](PatternMatch& match) { return match.dtype("x") == DType::u8; });
  check_pass([&](Graph& graph) { return rewriter.run(graph); },
             {{"one of two", "%a : Float(4), %b : Byte(4)",
               "%p = aten::abs(%a)\n %q = aten::abs(%b)\n return (%p, %q)", "abs clone", "b:Byte"}});
}

TEST_CASE("a replacement keeps the place, the name and the type of what it replaces") {
  const auto graph =
      graph_of("%a, %b", "%n = aten::neg(%b)\n%s : Float(4, 4) = aten::add(%a, %n) # m.py:9:0\nreturn (%s)");
  const int line = graph->nodes().back().location.line;
  REQUIRE(RuleSet().add_rules(rules, "test.rules").run(*graph));
  CHECK_THAT(to_string(*graph), mentions("%s : Float(4, 4) = aten::sub(%a, %b) # m.py:9:0"));
  CHECK(graph->nodes().back().location.line == line);
}

TEST_CASE("bad rules are located errors") {
  const std::string negate = "graph(%x):\n %y = aten::neg(%x)\n return (%y)\n";
  const std::pair<std::string, const char*> cases[] = {
      {"# nothing\n", "no rules"},
      {"rule\n", "bad.rules:1:1: error: expected 'graph('"},
      {negate, "has no replacement"},
      {negate + negate, "bad.rules:4:1: error: expected a line '=>'"},
      {negate + "=>\n=>\n", "bad.rules:5:1: error: expected a pattern"},
      {negate + "=>\ngraph(%x):\n return (%z)\n", "bad.rules:6:"},
      {negate + "=>\ngraph(%x, %y):\n return (%x)\n", "has 2 inputs and 1 outputs"},
      {"graph(%x):\n return (%x)\n=>\n" + negate, "must end with an op"},
      {"graph(%x, %u):\n %y = aten::neg(%x)\n return (%y)\n=>\n" + negate, "does not use %u"},
      {"graph(%x):\n %s = aten::abs(%x)\n %y = aten::neg(%x)\n return (%y)\n=>\n" + negate,
       "aten::abs does not feed"},
  };
  for (const auto& [text, message] : cases)
    CHECK_THROWS_WITH(RuleSet().add_rules(text, "bad.rules"), mentions(message));
}

TEST_CASE("aliases flow through views, containers and blocks") {
  const auto graph = graph_of("%a, %b, %flag : bool", R"(
    %x = aten::neg(%a)
    %y = aten::neg(%a)
    %z = aten::neg(%a)
    %alone = aten::neg(%a)
    %pieces = aten::chunk(%x, %2, %0)
    %left, %right = prim::ListUnpack(%pieces)
    %either = prim::If(%flag)
      block0():
        -> (%x)
      block1():
        -> (%y)
    %last = prim::Loop(%2, %yes, %z)
      block0(%i : int, %carried : Tensor):
        %w = aten::relu_(%carried)
        %made = aten::neg(%a)
        -> (%yes, %made)
    %lost = aten::neg(%a)
    %found = my::op(%lost)
    return (%alone))");
  const auto value = [&](const std::string& name) -> const SsaValue* {
    for (const Node* node : all_nodes(*graph))
      for (const SsaValue* output : node->outputs())
        if (output->name == name) return output;
    return graph->input(name == "b");
  };
  const AccessOrder aliases(*graph);
  const auto alias = [&](const char* a, const char* b) { return aliases.may_alias(value(a), value(b)); };
  CHECK(alias("a", "b"));
  CHECK(alias("left", "x"));
  CHECK(alias("either", "right"));
  CHECK(alias("either", "y"));
  CHECK_FALSE(alias("x", "y"));
  CHECK(alias("last", "z"));
  CHECK(alias("w", "made"));
  CHECK(alias("lost", "b"));
  CHECK(alias("found", "lost"));
  CHECK_FALSE(alias("alone", "found"));
  CHECK(aliases.may_be_written(value("made")));
  CHECK(aliases.may_be_written_after(value("made"), *value("made")->node()));
  CHECK_FALSE(aliases.may_be_written_after(value("z"), *value("lost")->node()));
  CHECK_FALSE(aliases.may_be_written(value("either")));
}

}  // namespace
}  // namespace braze::detail::test
