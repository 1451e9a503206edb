#include "tests/api/support.h"

namespace braze::test {
namespace {

TEST_CASE("a pullback takes its cotangent later, any number of times") {
  const auto f = pullback<0, 1>([](Expr x, Expr w) { return exp(x) * w; });
  const Tensor x = Tensor::of({0., 1.}), w = Tensor::of({2., 3.});
  const auto [y, back] = f(x, w);
  const Pullback other = f(w, x).second;
  const double e = std::exp(1.);
  CHECK(near(y, {2, 3 * e}));
  CHECK(near(back(Tensor::of({1., 10.}))[0], {2, 30 * e}));
  CHECK(near(back(Tensor::of({1., 0.}))[1], {1, 0}));
  CHECK(near(other(Tensor::of({1., 0.}))[1], {e * e, 0}));
  const Growth growth;
  f(x, w).second(w);
  CHECK(growth.plans() + growth.traces() + growth.kernels() == 0);
}

TEST_CASE("a pullback's cotangent is nested like the result, in any layout and dtype") {
  const auto f = pullback([](const Exprs& xs, Expr scale) {
    return std::tuple{xs[0] * xs[1] * scale, argmax(xs[0]), sum(xs[1])};
  });
  const auto [results, back] = f(std::vector{Tensor::of({1., 2.}), Tensor::of({3., 4.})}, 2.0);
  CHECK(results[1].tensor().item() == 1);
  const Tensor wide = Tensor::of({9., 1., 9., 10.}), one = Tensor::full({}, 1);
  const Tensor strided = jit([](Expr t) { return op("slice", t, 0, 1, 4, 2); })(wide);
  const Value gradients = back(Value::tuple({strided, std::nullopt, one}));
  CHECK(near(gradients[0], {6, 80}));
  CHECK(near(gradients[1], {3, 41}));
  CHECK(near(back(Value::tuple({std::nullopt, std::nullopt, one}))[1], {1, 1}));
  CHECK_ERROR(back(one), "got 1 cotangents for 3 results");
  CHECK_ERROR(back(Value::tuple({wide, std::nullopt, one})), "cotangent for result 0 is Double(4)");
  CHECK_ERROR(Pullback()(one), "empty");
}

TEST_CASE("a pullback refuses what has been written to since, and copies what its own call writes") {
  const auto twice = jit([](Expr t) { t *= 2; });
  Tensor x = Tensor::of({1., 2.});
  const Tensor ones = Tensor::of({1., 1.});
  const auto squares = pullback([](Expr t) { return t * t; });
  const Pullback stale = squares(x).second;
  twice(x);
  CHECK_ERROR(stale(ones), "written to since the forward call");
  const Pullback overwritten = squares(x).second;
  x.copy_from(ones);
  CHECK_ERROR(overwritten(ones), "written to since the forward call");

  const Tensor state = Tensor::of({3., 5.});
  const auto step = pullback([](Expr t, Expr kept) {
    const Expr y = t * t * kept;
    kept += 1;
    return y;
  });
  const Pullback first = step(x, state).second, second = step(x, state).second;
  CHECK(near(state, {5, 7}));
  CHECK(near(first(ones), {6, 10}));
  CHECK(near(second(ones), {8, 12}));
}

TEST_CASE("a pullback reaches a module's weights by name") {
  const Tensor w = Tensor::of({2., 3.}), x = Tensor::of({5., 7.});
  const Function model(jit([&](Expr t) { return t * w; }, {.inputs = {"x"}}).graph(x));
  const Value gradients = pullback(model, {"captured", "x"})(x).second(Tensor::of({1., 10.}));
  CHECK(near(gradients[0], {5, 70}));
  CHECK(near(gradients[1], {2, 30}));
  CHECK_ERROR(pullback(model, {"y"}), "neither a parameter nor one of the inputs");
  CHECK_ERROR(pullback(model)(Tensor::of({1, 2})), "only floating tensors have gradients");
}

}  // namespace
}  // namespace braze::test
