// Gradients that a graph takes of its own values.

#include <cmath>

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
  const std::pair<const char*, double> cases[] = {
      {"neg(z)", 8},
      {"neg_(detach(z))", 8},
      {"neg_(detach(v))", 8},
      {"neg_(detach(slice(v, 0, 0, 1, 1)))", 8},
      {"neg_(z)", 5},
      {"neg_(v)", 5},
      {"neg_(slice(v, 0, 0, 1, 1))", 5},
      {"neg_(v); neg_(detach(z))", 5},
  };
  for (const auto& [between, slope] : cases) {
    check_result(
        fmt::format("z = mul(x, 2); requires_grad_(z, true); v = slice(z, 0, 0, 2, 1); o = mul(v, 3); {}; "
                    "return grad([add(sum(add(o, mul(flip(unsqueeze(v, 0), [1]), 5))), sum(z))], [v])",
                    between),
        tensor_of({3}, {1, 2, 3}), tensor_of({2}, {slope, slope}));
  }
}

TEST_CASE("a write that changes no element still hides the uses before it") {
  for (const char* write : {"copy_(z, z)", "neg_(slice(z, 0, 0, 0, 1))"})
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
