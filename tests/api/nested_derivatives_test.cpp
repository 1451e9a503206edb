#include "tests/api/support.h"

// A derivative is compiled as part of the function around it, and must still see only its own.

namespace braze::test {
namespace {

TEST_CASE("a derivative counts only the uses that go through its own argument") {
  const Tensor x = Tensor::of({2., 3.});
  CHECK(near(jit([](Expr a) { return grad([](Expr p, Expr q) { return sum(p * q); })(a, a); })(x), {2, 3}));
  const auto around = [](Expr a) { return sum(a * grad([&](Expr b) { return sum(a * b * b); })(a)); };
  CHECK(near(grad(around)(x), {24, 54}));
  const auto of_constant = [](Expr a) {
    return a + grad([](Expr b) { return b * b * b; })(ones_like(sum(a)));
  };
  CHECK(near(jit(of_constant)(x), {5, 6}));
  const Function three(
      Graph::parse("graph(%x):\n  %c : Double() = prim::Constant[value={3}]()\n  return (%c)\n"));
  CHECK(jit([&](Expr a) { return grad([](Expr b) { return b * b; })(three(a)); })(x).item() == 6);
}

TEST_CASE("a derivative is by the values that its argument had when it began") {
  const auto squared_in_place = [](Expr t) {
    t *= t;
    return t * 1;
  };
  const auto f = jit([&](Expr a) {
    a += 1;
    const Expr gradient = std::get<1>(vjp(squared_in_place)(a, a));
    a += 1;
    return gradient;
  });
  const Tensor x = Tensor::of({1., 2.});
  CHECK(near(f(x), {8, 18}));
  CHECK(near(x, {5, 10}));

  const auto past = [](Expr a) {
    return grad([&](Expr b) {
      a *= 2;
      return sum(b * b);
    })(a);
  };
  CHECK_ERROR(jit(past)(x), "shares memory");
}

TEST_CASE("a derivative that reads no size serves every size, and still checks its loss") {
  const auto slope = grad([](Expr t) { return sum(t * t); });
  CHECK(near(slope(Tensor::of({1., 2.})), {2, 4}));
  const Growth growth;
  CHECK(near(slope(Tensor::of({1., 2., 3.})), {2, 4, 6}));
  CHECK(growth.traces() == 0);

  const auto unsummed = grad([](Expr t) { return t * t; });
  CHECK(near(unsummed(Tensor::of({3.})), {6}));
  CHECK_ERROR(unsummed(Tensor::of({1., 2.})), "Double(2)");
  const auto by_size = grad([](Expr t) { return sum(t) * t.size(0); });
  CHECK(near(by_size(Tensor::of({1.})), {1}));
  CHECK(near(by_size(Tensor::of({1., 1.})), {2, 2}));
}

TEST_CASE("a derivative keeps a graph that reads a number from a tensor in one piece") {
  const Function scaled(Graph::parse(R"(graph(%x):
  %s : Tensor = aten::sum(%x)
  %n : float = aten::Float(%s)
  %y : Tensor = aten::mul(%x, %n)
  return (%y)
)"));
  const auto slope = grad([&](Expr t) { return sum(scaled(t)); });
  const Growth growth;
  CHECK(near(slope(Tensor::of({1., 2.})), {3, 3}));
  CHECK(near(slope(Tensor::of({4., 2.})), {6, 6}));
  CHECK(growth.plans() == 1);
}

TEST_CASE("a graph's guard against overlap holds for the views that traced code gives it") {
  const Function apart(Graph::parse(R"(graph(%x, %y):
   = braze::guard[disjoint=1](%x, %y)
  %z : Tensor = aten::mul(%x, %y)
  return (%z)
)"));
  const Tensor x = Tensor::of({1., 2.}), y = Tensor::of({3., 4.});
  const auto viewed = jit([&](Expr a, Expr b) { return apart(reshape(a, {1, 2}), b); });
  CHECK(near(viewed(x, y), {3, 8}));
  CHECK_ERROR(viewed(x, x), "share memory");
  CHECK_ERROR(Function(viewed.graph(x, y))(x, x), "share memory");
  CHECK_ERROR(jit([&](Expr a) { return apart(a, reshape(a, {1, 2})); })(x), "share memory");
  const auto slope = grad([&](Expr a, Expr b) { return sum(apart(a, b)); });
  CHECK(near(slope(x, y), {3, 4}));
  CHECK_ERROR(slope(x, x), "share memory");
}

TEST_CASE("a graph's own gradient sees only its own call") {
  const Function slope(Graph::parse(R"(graph(%w, %t):
  %wt : Tensor = aten::mul(%w, %t)
  %e : Tensor = aten::sum(%wt)
  %es : Tensor[] = prim::ListConstruct(%e)
  %ts : Tensor[] = prim::ListConstruct(%t)
  %gs : Tensor?[] = aten::grad(%es, %ts)
  %g : Tensor = prim::ListUnpack(%gs)
  return (%g)
)"));
  const Tensor t = Tensor::of({2., 3.});
  CHECK(near(jit([&](Expr a) { return slope(a * a, a); })(t), {4, 9}));
}

TEST_CASE("a tied parameter has its gradient under each of its names") {
  const Module model = load(FIXTURES "shared.pt");
  const Tensor x = Tensor::full({3, 4}, 0.5);
  const Doubles alone = values(vjp(model, {"a.weight"})(x, x)[1]);
  const Value both = vjp(model, {"a.weight", "b.weight"})(x, x)[1];
  CHECK(alone[0] != 0);
  CHECK(near(both[0], alone, 1e-6));
  CHECK(near(both[1], alone, 1e-6));
}

TEST_CASE("a gradient that is asked to be contiguous is") {
  const auto slope = grad([](Expr w, Expr t) { return sum(matmul(t, op("t", w))); });
  const Tensor w = Tensor::full({2, 3}, 1), x = Tensor::full({4, 3}, 1);
  CHECK(jit([&](Expr a, Expr b) { return op("contiguous", slope(a, b)); })(w, x).strides() == Shape{3, 1});
  const auto [gradient, stride] = jit([&](Expr a, Expr b) {
    const Expr g = slope(a, b);
    return std::tuple{g, zeros_like(b) + op("stride", g, 0)};
  })(w, x);
  CHECK(values(stride)[0] == gradient.strides()[0]);
}

}  // namespace
}  // namespace braze::test
