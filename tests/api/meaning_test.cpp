// A traced function means one thing at every call, or the call is refused.

#include <map>
#include <memory>
#include <sstream>

#include "tests/api/support.h"

namespace braze::test {
namespace {

constexpr const char* changed = "no longer does what it did";

Tensor ones_of(int64_t size, DType dtype = DType::f32) { return Tensor::full({size}, 1, dtype); }

double global_scale = 2;
Expr scale_globally(Expr x) { return sum(x) * global_scale; }

TEST_CASE("a captured number keeps its value, or a new trace is refused") {
  double scale = 2;
  const int line = __LINE__;
  const auto f = jit([&](Expr x) {
    const Expr total = sum(x);
    return total * (scale / static_cast<double>(x.size(0)));
  });
  CHECK(f(ones_of(2)).item() == 2);
  scale = 4;  // At twice the size this gives the same constant.
  CHECK(f(ones_of(2)).item() == 2);
  CHECK_ERROR(f(ones_of(4)),
              "meaning_test.cpp:" + std::to_string(line + 3) + ": error: this function " + changed);
  CHECK_ERROR(f(ones_of(2, DType::f64)), changed);
  release_caches();
  CHECK(f(ones_of(2)).item() == 2);
  scale = 2;
  CHECK(f(ones_of(4)).item() == 2);
}

TEST_CASE("globals, flags and a mutable lambda's own state are watched too") {
  const auto by_global = jit(scale_globally);
  CHECK(by_global(ones_of(1)).item() == 2);
  global_scale = 3;
  CHECK(by_global(ones_of(5)).item() == 10);
  CHECK_ERROR(by_global(ones_of(1, DType::f64)), changed);
  global_scale = 2;

  bool negate = false;
  const auto by_flag = jit([&](Expr x, int n) { return negate ? -x * n : x * n; });
  by_flag(ones_of(1), 1);
  negate = true;
  CHECK_ERROR(by_flag(ones_of(1), 2), changed);

  const auto counting = jit([count = 0](Expr x) mutable { return x + ++count; });
  CHECK(counting(ones_of(1)).item() == 2);
  CHECK_ERROR(counting(Tensor::zeros({})), changed);
}

TEST_CASE("a change shows in a branch that was last taken long ago") {
  double rare = 1;
  const auto f = jit([&](Expr x, int n) {
    if (n < 0)  //
      return x * rare;
    return x * n;
  });
  for (const int n : {1, -1, 2, 3, 4, 5, 6, 7, 8, 9}) f.graph(ones_of(1), n);
  rare = 2;
  CHECK_ERROR(f(ones_of(1), -2), changed);
}

TEST_CASE("a trace that was evicted comes back the same or not at all") {
  std::vector<double> table(12, 1);
  const auto f = jit([&](Expr x, int i) { return x * table[i]; });
  const CacheLimits before = cache_limits();
  set_cache_limits({.plans = 2});
  for (int i = 0; i < 12; ++i) f.graph(ones_of(1), i);
  set_cache_limits(before);
  table[3] = 5;
  CHECK(f(ones_of(1), 2).item() == 1);
  CHECK_ERROR(f(ones_of(1), 3), changed);
}

TEST_CASE("whatever a lambda throws when it runs again for earlier arguments is a change") {
  std::map<int, double> table{{0, 2}};
  const auto f = jit([&](Expr x, int i) { return x * table.at(i); });
  CHECK(f(ones_of(1), 0).item() == 2);
  table = {{1, 3}};
  CHECK_ERROR(f(ones_of(1), 1), changed);
  CHECK_ERROR(f(ones_of(1), 1), "meaning_test.cpp:");
}

TEST_CASE("derivatives and callers see the same function") {
  double scale = 2;
  const auto f = jit([&](Expr x) { return sum(x * x) * scale; });
  const auto caller = [&](Expr x) { return f(x) + 1; };
  const Tensor x = Tensor::of({3.});
  SECTION("first called on its own") { CHECK(f(x).item() == 18); }
  SECTION("first differentiated") { CHECK(grad(f)(x).item() == 12); }
  SECTION("first called inside another") { CHECK(jit(caller)(x).item() == 19); }
  scale = 5;
  CHECK_ERROR(grad(f)(x), changed);
  CHECK_ERROR(jvp(f)(x, x), changed);
  CHECK_ERROR(jit(caller)(x), changed);
  CHECK_ERROR(jit(f, {.fuse = false})(x), changed);
  CHECK_ERROR(f(ones_of(1)), changed);
}

TEST_CASE("a captured variable may not be given another tensor or function") {
  Tensor w = Tensor::of({2.f});
  const auto f = jit([&](Expr x) { return sum(x * w) + x.size(0); });
  CHECK(f(ones_of(1)).item() == 3);
  w.copy_from(Tensor::of({3.f}));
  CHECK(f(ones_of(2)).item() == 8);
  w = w.clone();
  CHECK_ERROR(f(ones_of(3)), changed);

  const auto graph_of = [](const std::string& op) {
    return Function(
        Graph::parse("graph(%x : Tensor):\n  %y : Tensor = aten::" + op + "(%x)\n  return (%y)\n"));
  };
  Function inner = graph_of("neg");
  const auto outer = jit([&](Expr x) { return inner(x); });
  CHECK(outer(ones_of(1)).item() == -1);
  inner = graph_of("relu");
  CHECK_ERROR(outer(ones_of(2)), changed);
}

TEST_CASE("a function that has not changed is traced as often as it needs") {
  std::vector<float> memory{1};
  const auto cube =
      custom_gradient([](Expr x, Expr k) { return k * x * x * x; },
                      [](Expr x, Expr k, Expr, Expr g) { return std::tuple{3 * k * x * x * g, Expr()}; });
  const auto pair_sum = jit([](Expr a, Expr b) { return a + b * a.size(0); });
  const auto f = jit([&, state = Tensor()](Expr x, Expr k) mutable {
    if (!state.defined()) state = Tensor::zeros({});
    const Tensor table = Tensor::empty({x.size(0)});
    table.data<float>()[0] = 1;
    const auto owned = std::make_shared<std::vector<float>>(1, 1.f);
    const Tensor borrowed = Tensor::wrap(owned->data(), {1}, {.owner = owned});
    const Expr slope = grad([&](Expr a) { return sum(cube(a, k) * borrowed * Tensor::wrap(memory)); })(x);
    Expr(state) += 1;
    return slope[0] * Expr(table)[0] + pair_sum(x, x)[0] + pair_sum(x, x - 1)[0] + state;
  });
  for (int size = 1; size <= 3; ++size) CHECK(f(ones_of(size), 2.0).item() == 6 + (1 + size) + 1 + size);
}

TEST_CASE("a lambda that is made in a trace follows that trace's variables") {
  const auto f = jit([](Expr x) {
    double factor = 1;
    const auto slope = grad([&](Expr a) { return sum(a * factor); });
    const Expr first = slope(x);
    factor = 10;
    return sum(first + slope(x));
  });
  CHECK(f(ones_of(1)).item() == 11);
  CHECK(f(ones_of(2)).item() == 22);
}

TEST_CASE("the checks run a lambda a bounded number of times, and not at all if it read nothing new") {
  int runs = 0;
  const Function loaded(
      Graph::parse("graph(%x):\n  return (%x)\n"));  // Its callers are traced for each size.
  const auto slope = grad([&](Expr x) { return ++runs, sum(loaded(x) * x); });
  for (int size = 1; size <= 10; ++size) slope.graph(ones_of(size));
  CHECK(runs == 10);

  const auto f = jit([&](Expr x, int n) { return ++runs, x * n; });
  for (int n = 0; n < 50; ++n) f.graph(ones_of(1), n);
  runs = 0;
  f.graph(ones_of(1), 50);
  CHECK(runs == 6);
}

TEST_CASE("what would happen once, while tracing, is refused") {
  const Tensor w = Tensor::of({2.f}), x = ones_of(1);
  const auto error_in = [&](auto action) {
    return error_of([&] { jit([&](Expr a) { return action(), a; })(x); });
  };
  const std::string once = " inside a traced function would happen once";
  CHECK(contains(error_in([&] { w.item(); }), "Tensor::item" + once));
  CHECK(contains(error_in([&] { w.item(); }), "meaning_test.cpp:"));
  CHECK(contains(error_in([&] { w.view({}).item(); }), "Tensor::item" + once));
  CHECK(contains(error_in([&] { w.to(DType::f64); }), "Tensor::to" + once));
  CHECK(contains(error_in([&] { w.to_vector<float>(); }), "Tensor::to_vector" + once));
  CHECK(contains(error_in([&] { w.clone(); }), "Tensor::clone" + once));
  CHECK(contains(error_in([&] { w.data<float>(); }), "Tensor::data" + once));
  CHECK(contains(error_in([&] { w.copy_from(ones_of(1)); }), "Tensor::copy_from" + once));
  CHECK(contains(error_in([&] { ones_of(1).copy_from(w); }), "Tensor::copy_from" + once));
  CHECK(contains(error_in([&] { std::ostringstream() << w; }), "printing a Tensor" + once));
  std::vector<float> memory{2};
  CHECK(contains(error_in([&] { Tensor::wrap(memory).item(); }), "Tensor::item" + once));
  CHECK(contains(error_in([&] { Tensor::wrap(memory).to(DType::f64); }), "Tensor::to" + once));
  CHECK(contains(error_in([&] { Tensor::randn({1}); }), "Use braze::randn"));
  CHECK(contains(error_in([&] { Tensor::rand({1}); }), "Use braze::rand,"));
  CHECK(contains(error_in([&] { set_seed(1); }), "set_seed" + once));
  CHECK(contains(error_in([&] {
                   const Tensor local = ones_of(1);
                   Expr(local) += 1;
                   local.item();
                 }),
                 "Tensor::item" + once));
  CHECK(w.item() == 2);
}

TEST_CASE("traced code may work on a tensor that it has made, and on the layout of any") {
  const Tensor w = Tensor::of({2., 3.});
  const auto f = jit([&](Expr x) {
    const Tensor local = Tensor::of({4, 5}).to(DType::f64).clone();
    const double first = local.to_vector<double>()[0];  // Once an op has it, the function may write to it.
    return x * w.to(w.dtype()).to(w.device()).view({w.size(0)}) + first * Expr(local);
  });
  CHECK(values(f(Tensor::of({1.}))) == Doubles{18, 23});
  w.copy_from(Tensor::of({0., 0.}));
  CHECK(values(f(Tensor::of({1.}))) == Doubles{16, 20});
}

}  // namespace
}  // namespace braze::test
