#include "tests/api/support.h"

namespace braze::test {
namespace {

Expr cubes(Expr x) { return sum(x * x * x); }

TEST_CASE("derivatives compose") {
  const Tensor x = Tensor::of({1., 2.}), v = Tensor::of({1., 10.});
  CHECK(near(grad(cubes)(x), {3, 12}));
  CHECK(grad(grad(cubes))(Tensor::full({}, 5)).item() == 30);
  CHECK(grad(grad(grad(cubes)))(Tensor::full({}, 5)).item() == 6);
  const auto [slope, curvature] = jvp(grad(cubes))(x, v);
  CHECK(near(slope, {3, 12}));
  CHECK(near(curvature, {6, 120}));
  CHECK(near(std::get<1>(vjp(grad(cubes))(x, v)), {6, 120}));
}

TEST_CASE("a gradient is shaped like its arguments") {
  const auto loss = [](const Exprs& w, Expr x, Expr scale) {
    return std::tuple{sum(w[0] * x + w[1]) * scale, argmax(x)};
  };
  const auto f = value_and_grad<0, 1>(loss);
  const std::vector w{Tensor::of({2., 3.}), Tensor::of({1.})};
  const auto [results, gradients] = f(w, Tensor::of({5., 7.}), 2.0);
  CHECK(std::get<0>(results).item() == 66);
  CHECK(std::get<1>(results).item() == 1);
  CHECK(near(std::get<0>(gradients)[0], {10, 14}));
  CHECK(near(std::get<0>(gradients)[1], {4}));
  CHECK(near(std::get<1>(gradients), {4, 6}));
  const Growth since;
  CHECK(near(std::get<1>(std::get<1>(f(w, Tensor::of({5., 7.}), 3.0))), {6, 9}));
  CHECK(since.traces() + since.plans() == 0);
}

TEST_CASE("a gradient follows new sizes, and is guarded when it is printed") {
  const auto f = grad([](Expr x) { return mean(x); });
  CHECK(near(f(Tensor::zeros({2})), {0.5, 0.5}));
  CHECK(near(f(Tensor::zeros({4})), Doubles(4, 0.25)));
  const Function printed(Graph::parse(f.graph(Tensor::zeros({2})).text()));
  CHECK(near(printed(Tensor::zeros({2})), {0.5, 0.5}));
  CHECK_ERROR(printed(Tensor::zeros({4})), "a guard failed");
}

TEST_CASE("a gradient follows the numbers that steered it") {
  const auto f = grad([](Expr x, Expr index, int power) { return pow(x[index], power); });
  const Tensor x = Tensor::of({2., 3.});
  CHECK(near(f(x, 0, 2), {4, 0}));
  CHECK(near(f(x, 1, 2), {0, 6}));
  CHECK(near(f(x, 1, 3), {0, 27}));
}

TEST_CASE("an inner gradient holds what it captures constant, and an outer one does not") {
  const auto inner = [](Expr x) { return sum(x * grad([&](Expr y) { return sum(x * y * y); })(x)); };
  CHECK(jit(inner)(Tensor::of({3.})).item() == 54);
  CHECK(near(grad(inner)(Tensor::of({3.})), {54}));
  const auto stopped = [](Expr x) { return sum(detach(x) * x * x); };
  CHECK(near(grad(grad(stopped))(Tensor::of({3.})), {6}));
}

TEST_CASE("the value that comes with a gradient can be differentiated, though it was detached and written") {
  const auto f = value_and_grad([](Expr x) {
    Expr total = detach(sum(x));
    total += sum(x * x);
    return total;
  });
  CHECK(near(grad([&](Expr x) { return std::get<0>(f(x)); })(Tensor::of({1., 3.})), {2, 6}));
}

TEST_CASE("a cotangent has the nesting of the result") {
  const auto f = vjp([](Expr x) { return std::tuple{x * 2, x * x}; });
  const Tensor x = Tensor::of({1., 3.}), ones = Tensor::of({1., 1.});
  CHECK(near(std::get<1>(f(x, std::tuple{ones, ones})), {4, 8}));
  CHECK(near(std::get<1>(f(x, std::tuple{std::nullopt, ones})), {2, 6}));
  CHECK_ERROR(f(x, ones), "expected 2 cotangents, but got 1");
  CHECK_ERROR(f(x, std::tuple{ones, Tensor::of({1.})}), "cotangent 1 is Double(1), but stands for Double(2)");
}

TEST_CASE("a differentiated function still writes") {
  const auto loss = [](Expr x, Expr total) {
    total += detach(x);
    return sum(x * total);
  };
  const Tensor x = Tensor::of({1., 2.}), total = Tensor::of({10., 10.});
  CHECK(near(grad(loss)(x, total), {11, 12}));
  CHECK(near(total, {11, 12}));
  CHECK_ERROR(grad(loss)(x, x), "share memory");
  CHECK_ERROR(jit([&](Expr a) { return grad(loss)(a, reshape(a, {1, 2})); })(x), "shares memory");
}

TEST_CASE("it may write to an Expr that it captures by reference") {
  const auto f = jit([](Expr x) {
    Expr total = x * 10;
    const Expr slope = grad([&](Expr y) { return sum(y * (total += 1)); })(x);
    return slope + total;
  });
  CHECK(f(Tensor::of({1.})).item() == 22);
}

TEST_CASE("a trace that caught a derivative's error is not used for other sizes") {
  const auto slope = grad([](Expr x) { return x * x; });
  const auto f = jit([&](Expr x) {
    try {
      return slope(x);
    } catch (const Error&) {
      return -x;
    }
  });
  CHECK(values(f(Tensor::of({1., 2.}))) == Doubles{-1, -2});
  CHECK(f(Tensor::of({3.})).item() == 6);
}

TEST_CASE("what has no gradient is an error") {
  CHECK_ERROR(grad([](Expr x) { return x; })(Tensor::zeros({2})), "this is Float(2); sum it, or use vjp");
  CHECK_ERROR(grad(cubes)(Tensor::of({1})), "in0 is Int(1), and only floating tensors have gradients");
  CHECK_ERROR(grad(cubes)(1.0), "in0 is float");
  CHECK_ERROR(grad(jit(cubes), {"y"}), "y is neither a parameter nor one of the inputs (in0)");
  CHECK_ERROR(grad(jit(cubes), {0, 0}), "named twice");
}

}  // namespace
}  // namespace braze::test
