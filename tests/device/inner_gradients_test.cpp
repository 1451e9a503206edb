// Gradients that a graph takes of its own values.

#include <cmath>

#include "runtime/compile/executor.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

using testing::tensor_of;

/// The evaluator's first result must be `wanted`, and compiled code must agree with it, gradients included.
void check_result(const std::string& body, const Datum& x, const Datum& wanted) {
  INFO(body);
  const auto graph = script("%x", body);
  const Data arguments{x};
  CHECK_NOTHROW(testing::assert_close(
      flatten(interpret(*graph, testing::copy_arguments(arguments)).results)[0], wanted));
  CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.devices = devices()}));
}

/// The compiler and the evaluator must both refuse, with these words.
void check_refused(const std::string& body, const Datum& x, const std::string& words) {
  INFO(body);
  const auto graph = script("%x", body);
  CHECK_THROWS_WITH(interpret(*graph, testing::copy_arguments({x})), mentions(words));
  CHECK_THROWS_WITH(Executor(graph).call(testing::copy_arguments({x})), mentions(words));
}

TEST_CASE("a gradient that is itself a result can be differentiated") {
  const Datum x = tensor_of({2}, {1, 2}), cosines = tensor_of({2}, {std::cos(1), std::cos(2)});
  const std::string gradient =
      "o = sum(sin(x))\n%none : NoneType = prim::Constant()\n%g : Tensor = braze::gradient(%x, %o, %none)\n";
  check_result(gradient + "return g", x, cosines);
  check_result(gradient + "return g, o, g", x, cosines);
  check_result(gradient + "d = detach(neg(x)); copy_(d, g); return d", x, cosines);
}

TEST_CASE("a gradient by an expanded tensor tells its rows apart") {
  const Datum x = tensor_of({2}, {1, 2}), wanted = tensor_of({2, 2}, {2, 4, 0, 3});
  for (const char* made : {"v = expand(x, [2, 2])", "v = detach(expand(x, [2, 2]))"})
    check_result(
        fmt::format(
            "{}; requires_grad_(v, true); top = select(v, 0, 0); corner = select(select(t(v), 0, 1), 0, 1); "
            "return grad([add(sum(mul(top, top)), mul(corner, 3))], [v])",
            made),
        x, wanted);
}

TEST_CASE("a gradient inside a graph counts the uses before a write that leaves its input's gradient alone") {
  const std::pair<const char*, double> cases[] = {
      {"neg_(z)", 8},
      {"neg_(slice(z, 0, 0, 1, 1))", 8},
      {"neg_(detach(d))", 8},
      {"neg_(detach(slice(d, 0, 0, 1, 1)))", 8},
      {"neg_(d); neg_(z)", 5},
      {"neg_(slice(d, 0, 0, 1, 1)); neg_(detach(d))", 5},
      {"neg_(d); neg_(detach(d))", 5},
  };
  for (const auto& [writes, slope] : cases) {
    check_result(fmt::format("z = mul(x, 2); d = detach(z); requires_grad_(d, true); o = mul(d, 3); {}; "
                             "return grad([sum(add(o, mul(d, 5)))], [d])",
                             writes),
                 tensor_of({2}, {1, 2}), tensor_of({2}, {slope, slope}));
  }
}

TEST_CASE("a gradient inside a graph, by a view, counts the uses of that view since its latest write") {
  const auto program = [](const char* between) {
    return fmt::format(
        "requires_grad_(x, true); z = mul(x, 2); v = slice(z, 0, 0, 2, 1); o = mul(v, 3); {}; "
        "return grad([add(sum(add(o, mul(flip(unsqueeze(v, 0), [1]), 5))), sum(z))], [v])",
        between);
  };
  const Datum x = tensor_of({3}, {1, 2, 3});
  const std::pair<const char*, double> cases[] = {
      {"neg(z)", 8},
      {"neg_(z)", 5},
      {"neg_(v)", 5},
      {"neg_(slice(v, 0, 0, 1, 1))", 5},
      {"neg_(v); neg_(detach(z))", 5},
  };
  for (const auto& [between, slope] : cases)
    check_result(program(between), x, tensor_of({2}, {slope, slope}));
  // PyTorch forgets these uses, as an accident of how it derives views again.
  for (const char* between : {"neg_(detach(z))", "neg_(detach(v))", "neg_(detach(slice(v, 0, 0, 1, 1)))"})
    check_refused(program(between), x, "a view whose memory was written to");
  check_refused(
      "requires_grad_(x, true); z = neg(x); v = slice(z, 0, 0, 2, 1); w = select(v, 0, 0); neg_(z); "
      "return grad([add(w, sum(v))], [v])",
      x, "a view whose memory was written to");
}

TEST_CASE("a view that is a leaf keeps its uses when it is written to under no_grad") {
  check_result(
      "v = slice(detach(neg(x)), 0, 0, 2, 1); requires_grad_(v, true); o = mul(v, 3); neg_(detach(v)); "
      "return grad([sum(add(o, mul(v, 5)))], [v])",
      tensor_of({3}, {1, 2, 3}), tensor_of({2}, {8, 8}));
}

TEST_CASE("a view that changes nothing is a tensor of its own, unless PyTorch returns the argument") {
  const std::pair<const char*, double> cases[] = {
      {"view(x, [-1])", 3},        {"reshape(x, [2])", 3}, {"expand(x, [2])", 3},
      {"slice(x, 0, 0, 9, 1)", 3}, {"alias(x)", 3},        {"t(x)", 3},
      {"contiguous(x)", 13},       {"to(x, f32)", 13},
  };
  for (const auto& [view, slope] : cases)
    check_result(
        fmt::format("requires_grad_(x, true); v = {}; return grad([sum(add(mul(v, 3), mul(x, 10)))], [v])",
                    view),
        tensor_of({2}, {1, 2}), tensor_of({2}, {slope, slope}));
}

TEST_CASE("a use of a tensor while it requires no gradient is refused, not counted") {
  const Datum x = tensor_of({2}, {1, 2});
  for (const char* early : {"o = neg(x)", "o = unsqueeze(x, 0)"})
    check_refused(fmt::format("{}; requires_grad_(x, true); return grad([sum(add(o, x))], [x])", early), x,
                  "used before its requires_grad_");
  check_result("o = ones_like(x); requires_grad_(x, true); return grad([sum(add(o, x))], [x])", x,
               tensor_of({2}, {1, 1}));
}

TEST_CASE("a gradient by a tensor that no output depends on is an error, or None") {
  const std::string unused =
      "requires_grad_(x, true); y = add(detach(x), ones_like(x)); return grad([sum(y)], [x]";
  const Datum x = tensor_of({2}, {1, 2});
  check_refused(unused + ")", x, "no output depends on input 0");
  const auto graph = script("%x", unused + ", None, None, false, true)");
  CHECK(Executor(graph).call({x})[0].items()[0].is_none());
  CHECK(interpret(*graph, {x}).results[0].items()[0].is_none());
  check_result("requires_grad_(x, true); return grad([sum(sign(x))], [x])", x, tensor_of({2}, {0, 0}));
}

/// Marks %a and %b, takes the gradients %g and %h of `output` by them for the cotangent %w, and goes on.
std::string after_gradients(std::string_view output, std::string_view rest) {
  return fmt::format(
      "a = requires_grad_(clone(x), true); b = requires_grad_(neg(x), true); o = {}; w = ones_like(o); "
      "both = grad([o], [a, b], [w]); g = __getitem__(both, 0); h = __getitem__(both, 1); {}",
      output, rest);
}

TEST_CASE("a write to a gradient runs if PyTorch promises its outcome") {
  const Datum x = tensor_of({2, 2}, {1, 2, 3, 4});
  const std::tuple<const char*, const char*, std::vector<double>> cases[] = {
      {"mul(a, b)", "mul_(g, -1); return add(add(g, h), w)", {3, 5, 7, 9}},
      {"mul(a, b)", "masked_fill_(h, gt(x, 2), 0); zero_(select(t(h), 0, 0)); return h", {0, 2, 0, 0}},
      {"mul(a, b)", "r = flatten(g); neg_(r); return view(r, [2, 2])", {1, 2, 3, 4}},
      {"mul(a, b)", "r = contiguous(g); neg_(r); return r", {1, 2, 3, 4}},
      {"mul(a, b)", "r = clone(g, 0); neg_(flatten(r)); return r", {1, 2, 3, 4}},
      {"mul(a, b)", "neg_(reshape(g, [2, 2])); return g", {1, 2, 3, 4}},
      {"add(a, b)", "neg_(g); return g", {-1, -1, -1, -1}},
      {"sub(a, b)", "neg_(h); return add(add(g, h), w)", {3, 3, 3, 3}},
      {"add(add(sum(a), sum(mul(a, a))), sum(b))", "zero_(select(g, 0, 0)); return add(g, h)", {1, 1, 8, 10}},
  };
  for (const auto& [output, rest, wanted] : cases)
    check_result(after_gradients(output, rest), x, tensor_of({2, 2}, wanted));
}

TEST_CASE("what depends on a gradient's strides, or on which memory it shares, is refused") {
  const Datum x = tensor_of({2, 2}, {1, 2, 3, 4});
  const std::pair<const char*, const char*> cases[] = {
      {"add(a, mul(b, b))", "neg_(g); return w"},
      {"add(t(clone(a)), mul(b, b))", "neg_(w); return sum(g)"},
      {"add_(mul(b, b), a)", "neg_(g); return w"},
      {"sin(add(a, b))", "neg_(g); return h"},
      {"add(sum(a), sum(mul(b, b)))", "zero_(select(g, 0, 0)); return g"},
      {"mul(a, b)", "neg_(flatten(g)); return g"},
      {"mul(a, b)", "neg_(contiguous(g)); return g"},
      {"mul(a, b)", "f = neg(g); r = reshape(f, [4]); neg_(f); return Float(select(r, 0, 0))"},
      {"mul(a, b)", "return stride(g, 0)"},
      {"mul(a, b)", "return as_strided(g, [4], [1])"},
  };
  for (const auto& [output, rest] : cases)
    check_refused(after_gradients(output, rest), x, "the strides of a result of autograd.grad");
  check_refused("a = requires_grad_(neg(x), true); return neg_(__getitem__(grad([a], [a], [x]), 0))", x,
                "which memory that shares");
}

TEST_CASE("no gradient passes through the uses of a tensor while requires_grad_ has switched it off") {
  const Datum x = tensor_of({2}, {1, 2});
  const std::string uses =
      "a = mul(z, 2); requires_grad_(z, false); b = mul(z, 3); neg_(z); requires_grad_(z, true); "
      "o = sum(add(add(a, b), mul(z, 5)))";
  check_result(fmt::format("z = detach(neg(x)); requires_grad_(z, true); {}; return grad([o], [z])", uses), x,
               tensor_of({2}, {7, 7}));
  const auto graph = script("%z", uses + "; return o");
  testing::assert_close(interpret_with_gradients(*graph, testing::copy_arguments({x}), {0}, {}).gradients[0],
                        tensor_of({2}, {7, 7}));
  CHECK_NOTHROW(testing::check_trace(*graph, {x}, {.devices = devices()}));
}

TEST_CASE("requires_grad follows ops, views and writes") {
  const std::pair<const char*, bool> cases[] = {
      {"y = neg(z)", true},
      {"y = detach(z)", false},
      {"y = ones_like(z)", false},
      {"y = gt(z, 0)", false},
      {"y = neg(x)", false},
      {"b = neg(x); y = select(b, 0, 0); copy_(b, z)", true},
      {"y = neg(x); copy_(detach(y), z)", false},
      {"y = requires_grad_(z, false)", false},
  };
  for (const auto& [made, wanted] : cases) {
    INFO(made);
    const auto graph = script(
        "%x", fmt::format("z = detach(x); requires_grad_(z, true); {}; return prim::requires_grad(y)", made));
    const Data x = tensors("f32[2]");
    CHECK(interpret(*graph, x).results[0].number().to_bool() == wanted);
    CHECK(Executor(graph).call(x)[0].number().to_bool() == wanted);
  }
}

TEST_CASE("the arguments of a graph that is differentiated require a gradient") {
  const auto graph = script("%x", R"(y = mul(x, x); asked = prim::requires_grad(y)
    %z = prim::If(%asked)
    block0():
      -> (%y)
    block1():
      d = detach(y)
      -> (%d)
    return z)");
  const Data x{tensor_of({2}, {1, 2})};
  const Datum wanted = tensor_of({2}, {2, 4});
  testing::assert_close(Executor(graph).call_with_gradients(x, {0}, {}).gradients[0], wanted);
  testing::assert_close(interpret_with_gradients(*graph, x, {0}, {}).gradients[0], wanted);
  const Executor lowered(lower_through(Stage::specialise, *graph, x));
  CHECK_THROWS_WITH(lowered.call_with_gradients(x, {0}, {}), mentions("gradient"));
}

TEST_CASE("a write that changes no element still hides the uses before it") {
  for (const char* write : {"copy_(z, z)", "pow_(z, 1)", "neg_(slice(z, 0, 0, 0, 1))"})
    check_result(fmt::format("requires_grad_(x, true); z = neg(x); o = sum(z); {}; return grad([add(o, "
                             "mul(sum(z), 10))], [z])",
                             write),
                 tensor_of({2}, {1, 2}), tensor_of({2}, {10, 10}));
}

TEST_CASE("a use of no element adds nothing to a gradient by a view") {
  check_result(
      "z = mul(x, 2); requires_grad_(z, true); v = slice(z, 0, 0, 2, 1); w = neg(v); "
      "copy_(slice(w, 0, 0, 0, 1), slice(v, 0, 0, 0, 1)); return grad([sum(w)], [v])",
      tensor_of({3}, {1, 2, 3}), tensor_of({2}, {-1, -1}));
}

}  // namespace
}  // namespace braze::detail::test
