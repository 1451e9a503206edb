#include <braze/graph.h>

#include "formats/saved_graph.h"
#include "fuser/passes/add_relu.h"
#include "fuser/passes/linear.h"
#include "runtime/reference/evaluator.h"
#include "tests/passes/pass_case.h"

namespace braze::detail::test {
namespace {

TEST_CASE("each form of add and relu is fused, saved and loaded, and does what it did") {
  struct Form {
    const char *add, *relu, *fused;
    int written;  // The argument that changes, or -1.
  };
  for (const Form& form : {
           Form{"add(%a, %b, %2)", "relu", "= aten::_add_relu(%a, %b, %2) # model.py:3:0", -1},
           Form{"add(%a, %b, %2)", "relu_", "= aten::_add_relu(%a, %b, %2) # model.py:3:0", -1},
           Form{"add(%a, %minus, %1)", "relu", "= aten::_add_relu(%a, %minus, %1) # model.py:3:0", -1},
           Form{"add_(%a, %b, %2)", "relu_", "= aten::_add_relu_(%a, %b, %2) # model.py:3:0", 0},
           Form{"add(%a, %b, %2, %c)", "relu_", "= aten::_add_relu(%a, %b, %2, %c) # model.py:3:0", 2},
       }) {
    INFO(form.add << " then " << form.relu);
    const auto graph =
        graph_of("%a, %b, %c",
                 fmt::format("%s = aten::{} # model.py:3:0\n%r = aten::{}(%s) # model.py:4:0\nreturn (%r)",
                             form.add, form.relu));
    const auto original = copy_graph(*graph);

    REQUIRE(fuse_add_relu(*graph));
    const SavedGraph saved = parse_saved_graph(encode_saved_graph(*graph), "fused.braze");
    CHECK_NOTHROW(testing::FileCheck()
                      .check_not("aten::")
                      .check(form.fused)
                      .check_not("aten::")
                      .run(to_string(*saved.graph)));

    const std::vector<Datum> untouched = arguments_for(*graph),
                             arguments = testing::copy_arguments(untouched);
    CHECK_NOTHROW(testing::assert_equivalent(*saved.graph, *original, untouched));
    CHECK_NOTHROW(testing::check_trace(*saved.graph, untouched, {.reference = original.get()}));

    const HostTensor result = Tensor(interpret(*saved.graph, arguments).results.at(0)).to_host();
    for (int i = 0; i < 3; ++i) {
      const HostTensor argument = Tensor(arguments[i]).to_host();
      CHECK(argument.identical(Tensor(untouched[i]).to_host()) == (i != form.written));
      if (i == form.written) CHECK(argument.identical(result));
    }
  }
}

TEST_CASE("fuse-add-relu") {
  // clang-format off
  check_pass(fuse_add_relu, {
    {"alpha left out", "%a, %b", "%s = aten::add(%a, %b)\n %r = aten::relu(%s)\n return (%r)", "_add_relu"},
    {"a chain", "%a, %b", R"(
      %s = aten::add(%a, %b, %1)
      %r = aten::relu(%s)
      %t = aten::add(%r, %r, %1)
      %u = aten::relu(%t)
      return (%u))", "_add_relu _add_relu"},
    {"as statements", "%a, %b", "%s = aten::add_(%a, %b, %1)\n %r = aten::relu_(%a)\n return (%a)", "_add_relu_"},
    {"the sum goes on under its old name", "%a, %b",
     "%s = aten::add(%a, %b, %1)\n %r = aten::relu_(%s)\n %n = aten::neg(%s)\n return (%s, %n)", "_add_relu neg"},
    {"the sum is read under its old name first", "%a, %b",
     "%s = aten::add(%a, %b, %1)\n %n = aten::neg(%s)\n %r = aten::relu_(%s)\n return (%s, %n)"},
    {"a sum that wraps in its destination", "%a : Byte(4, 4), %b : Long(4, 4)",
     "%s = aten::add_(%a, %b, %2)\n %r = aten::relu_(%s)\n return (%r)", "_add_relu_"},
    {"bools summed into floats", "%a : Bool(4, 4), %b : Bool(4, 4), %c",
     "%s = aten::add(%a, %b, %1, %c)\n %r = aten::relu_(%s)\n return (%r)", "_add_relu"},
    {"promotion and broadcasting", "%a : Int(4), %b : Double(4, 4)",
     "%s = aten::add(%a, %b, %1)\n %r = aten::relu_(%s)\n return (%r)", "_add_relu"},
    {"in a loop", "%a, %b", R"(
      %y = prim::Loop(%2, %yes, %a)
        block0(%i : int, %h : Tensor):
          %s = aten::add(%h, %b, %1)
          %r = aten::relu(%s)
          -> (%yes, %r)
      return (%y))", "_add_relu"},
    {"past a write to something else", "%a, %b", R"(
      %z = aten::neg(%a)
      %s = aten::add(%a, %b, %1)
      %w = aten::mul_(%z, %2)
      %r = aten::relu(%s)
      return (%r, %w))", "neg mul_ _add_relu"},
    {"add_ then relu", "%a, %b", "%s = aten::add_(%a, %b, %1)\n %r = aten::relu(%s)\n return (%r)"},
    {"out= then relu", "%a, %b", "%s = aten::add(%a, %b, %1, %a)\n %r = aten::relu(%s)\n return (%r)"},
    {"the sum is returned", "%a, %b", "%s = aten::add(%a, %b, %1)\n %r = aten::relu(%s)\n return (%r, %s)"},
    {"numbers", "%n : int", "%s = aten::add(%n, %n)\n %r = aten::relu(%s)\n return (%r)"},
    {"a write to an input that may be an operand", "%a, %b, %c", R"(
      %s = aten::add(%a, %b, %1)
      %w = aten::mul_(%c, %2)
      %r = aten::relu(%s)
      return (%r))"},
    {"a read of an input that may be the destination", "%a, %b, %c", R"(
      %s = aten::add_(%a, %b, %1)
      %seen = aten::neg(%c)
      %r = aten::relu_(%s)
      return (%r, %seen))"},
    {"a write inside a branch", "%a, %b, %flag : bool", R"(
      %s = aten::add(%a, %b, %1)
       = prim::If(%flag)
        block0():
          %w = aten::zero_(%a)
          -> ()
        block1():
          -> ()
      %r = aten::relu(%s)
      return (%r))"},
    {"an unknown op between", "%a, %b",
     "%s = aten::add(%a, %b, %1)\n = my::op()\n %r = aten::relu(%s)\n return (%r)"},
    {"across blocks", "%a, %b", R"(
      %s = aten::add_(%a, %b, %1)
       = prim::Loop(%2, %yes)
        block0(%i : int):
          %r = aten::relu_(%s)
          -> (%yes)
      return (%a))"},
  });
  // clang-format on
}

TEST_CASE("fuse-linear") {
  constexpr const char* plain =
      "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add(%p, %b, %1)\n return (%y)";
  constexpr const char* bias_first =
      "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add(%b, %p, %1)\n return (%y)";
  constexpr const char* in_place =
      "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add_(%p, %b, %1)\n return (%y)";
  // clang-format off
  check_pass(fuse_linear, {
    {"the batch stays free", "%x : Float(5, 3), %w : Float(4, 3), %b : Float(4)", plain, "linear",
     "w:Float[4, -1] b:Float[-1]"},
    {"partial annotations that suffice", "%x, %w : Float(3, *), %b : Float(3)", bias_first, "linear",
     "w:Float[3, -1] b:Float[-1]"},
    {"a bias for each row", "%x : Float(5, 3), %w : Float(4, 3), %b : Float(5, 1)", plain, "linear",
     "x:[5, -1] w:Float[4, -1] b:Float[5, -1]"},
    {"no annotations", "%x, %w, %b", plain, "linear add"},
    {"an unknown number of features", "%x, %w : Float(*, *), %b : Float(4)", plain, "linear add"},
    {"a bias of higher rank", "%x : Float(3), %w : Float(4, 3), %b : Float(2, 4)", plain, "linear add"},
    {"a bias that widens", "%x : Float(5, 3), %w : Float(1, 3), %b : Float(4)", plain, "linear add"},
    {"a bias that promotes", "%x : Float(5, 3), %w : Float(4, 3), %b : Double(4)", plain, "linear add"},
    {"a vector as weight", "%x : Float(5, 3), %w : Float(3), %b : Float(5)", plain, "linear add"},
    {"a matrix in front decides strides", "%x : Float(4, 4), %w : Float(4, 4), %b : Float(4, 4)", bias_first,
     "linear add"},
    {"in place", "%x : Float(5, 3), %w : Float(4, 3), %b : Float(4)", in_place, "linear", "w:Float b:Float"},
    {"in place without annotations", "%x, %w, %b", in_place, "type_as linear"},
    {"in place as a statement", "%x, %w, %b",
     "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add_(%p, %b, %1)\n return (%p)", "type_as linear"},
    {"a guard that is there already", "%x, %w : Float(4, 4), %b : Float(4)", R"(
       = braze::guard[dtype="Float", sizes=[4, 4]](%w)
       = braze::guard[dtype="Float"](%b)
      %p = aten::linear(%x, %w)
      %y = aten::add(%p, %b, %1)
      return (%y))", "linear", "b:Float[-1] w:Float[4, 4] b:Float"},
    {"in place with another dtype", "%x : Float(5, 3), %w : Float(4, 3), %b : Double(4)", in_place, "linear add_"},
    {"annotations of intermediates", "%x, %w, %b", R"(
      %m : Float(4, 4) = aten::t(%w)
      %p : Float(4, 4) = aten::matmul(%x, %m)
      %c : Float(4) = aten::neg(%b)
      %y : Float(4, 4) = aten::add(%p, %c, %1)
      return (%y))", "linear neg add"},
    {"a scaled bias", "%x, %w, %b",
     "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add_(%p, %b, %2)\n return (%y)", "linear add_"},
    {"a number added", "%x, %w",
     "%m = aten::t(%w)\n %p = aten::matmul(%x, %m)\n %y = aten::add_(%p, %2, %1)\n return (%y)", "linear add_"},
    {"addmm", "%x, %w, %b", "%m = aten::t(%w)\n %y = aten::addmm(%b, %x, %m)\n return (%y)", "linear"},
    {"addmm of any matrix", "%x, %m, %b", "%y = aten::addmm(%b, %x, %m, %1, %1)\n return (%y)", "t linear"},
    {"a transpose that a loop shares", "%x, %w", R"(
      %m = aten::t(%w)
      %first = aten::matmul(%x, %m)
      %y = prim::Loop(%2, %yes, %first)
        block0(%i : int, %h : Tensor):
          %next = aten::matmul(%h, %m)
          -> (%yes, %next)
      return (%y))", "linear linear"},
    {"a write before the bias", "%x, %w, %b", R"(
      %m = aten::t(%w)
      %p = aten::matmul(%x, %m)
      %z = aten::zero_(%x)
      %y = aten::add_(%p, %b, %1)
      return (%y))", "linear zero_ add_"},
    {"a scaled addmm", "%x, %m, %b", "%y = aten::addmm(%b, %x, %m, %1, %2)\n return (%y)"},
    {"no transpose", "%x, %w", "%y = aten::matmul(%x, %w)\n return (%y)"},
  });
  // clang-format on

  const auto graph = graph_of("%x : Float(5, 3), %w : Float(4, 3), %b : Float(4)", plain);
  REQUIRE(fuse_linear(*graph));
  const auto call_with = [&](const char* inputs) {
    interpret(*graph, arguments_for(*graph_of(inputs, plain)));
  };
  CHECK_NOTHROW(call_with("%x : Float(2, 7, 3), %w : Float(4, 3), %b : Float(4)"));
  CHECK_THROWS_WITH(call_with("%x : Float(5, 3), %w : Float(4, 3), %b : Double(4)"), mentions("guard"));
}

TEST_CASE("assert_equivalent notices other values, signs of zero, writes and aliases") {
  const auto against_a_copy = [](const char* body) {
    testing::assert_equivalent(*graph_of("%a", body), *graph_of("%a", "%y = aten::clone(%a)\n return (%y)"),
                               {testing::tensor_of({2}, {-0.0, 3})});
  };
  CHECK_NOTHROW(against_a_copy("%y = aten::mul(%a, %1)\n return (%y)"));
  CHECK_THROWS_WITH(against_a_copy("%y = aten::neg(%a)\n return (%y)"), mentions("result 0 differs"));
  CHECK_THROWS_WITH(against_a_copy("%y = aten::abs(%a)\n return (%y)"), mentions("other bits"));
  CHECK_THROWS_WITH(against_a_copy("%y = aten::clone(%a)\n %z = aten::zero_(%a)\n return (%y)"),
                    mentions("argument 0 differs"));
  CHECK_THROWS_WITH(against_a_copy("return (%a)"), mentions("share memory"));
}

TEST_CASE("passes are found by name") {
  CHECK_FALSE(braze::pass_named("fuse-linear").is_stage);
  CHECK_THROWS_WITH(braze::pass_named("fuse_add_relu"), mentions("did you mean 'fuse-add-relu'?"));
  CHECK_THROWS_WITH(braze::pass_named("simplfy"), mentions("did you mean 'simplify'?"));
  CHECK_THROWS_WITH(braze::pass_named("vectorise"), mentions("dce, specialise"));
}

}  // namespace
}  // namespace braze::detail::test
