// What is compiled when, and the limits of what is kept in memory.

#include "runtime/exec/random.h"
#include "tests/runtime/support.h"

namespace braze::detail::test {
namespace {

/// Each number makes a kernel of its own.
Executor adding(int number) { return Executor(script("%x", fmt::format("return add(x, {})", number))); }

}  // namespace

TEST_CASE("compiling ahead runs nothing, and leaves the first call nothing to do") {
  for (Device* device : devices()) {
    const FreshCaches caches;
    const Executor function(script("%x", "add_(x, 1); return mul(sum(x), rand_like(x))"));
    const Data arguments = {counting({3}, *device)};
    set_seed(1);
    const int64_t first_key = next_random_key();
    set_seed(1);
    CHECK(function.compile(arguments, *device));
    CHECK(next_random_key() == first_key);
    CHECK(values_of(arguments[0]) == Values{0, 1, 2});
    const int64_t compiled = caches.compilations();
    CHECK(compiled > 0);
    function.call(arguments, *device);
    CHECK(caches.plans() == 1);
    CHECK(caches.compilations() == compiled);
    CHECK_FALSE(Executor(script("%x", "return mul(x, item(sum(x)))")).compile(arguments, *device));
  }
}

TEST_CASE("small and large batch sizes share four variants of a kernel at most") {
  struct Batched {
    std::string body;
    Shape sample;
    int kernels = 1;  ///< At most, for one size.
  };
  const auto [body, sample, kernels] = GENERATE(values<Batched>({
      {"relu(add(x, mul(x, 0.5)))", {}},
      {"mul(x, select(x, 0, 0))", {20}},
      {"mul(x, select(x, 0, 0))", {3}},
      {"contiguous(t(x))", {40}},
      {"softmax(x, -1)", {96}},
      {"softmax(x, -1)", {512}},
      {"softmax(x, 1)", {16, 32}},
      {"mean(x, [1])", {3}},
      {"sum(x, [1])", {4096}},
      {"sum(x, [1])", {30, 50}},
      {"sum(x, [1])", {100, 8}},
      {"sum(x, [1])", {40000}, 2},
      {"sum(x, [1])", {300, 64}, 2},
      {"sum(x, [1])", {3000, 3}, 2},
      {"cumsum(x, 1)", {20000}, 3},
  }));
  for (Device* device : devices()) {
    INFO(body << " " << to_string(sample) << " on " << device->name());
    const FreshCaches caches;
    const Executor function(script("%x", "return " + body));
    const int64_t most = std::max<int64_t>(1000, (1 << 25) / numel(sample));  // Beyond the caches.
    const Tensor memory = Tensor::empty(TensorType::contiguous(DType::f32, {most * numel(sample)}), *device);
    for (int64_t batch = 1; batch <= most; batch += batch < 40 ? 1 : batch < 1000 ? 31 : batch) {
      Shape sizes = sample;
      sizes.insert(sizes.begin(), batch);
      function.compile({memory.view(sizes, contiguous_strides(sizes))}, *device);
    }
    CHECK(caches.compilations() <= 4 * kernels);
  }
}

TEST_CASE("a float argument that changes is neither planned nor compiled for") {
  for (Device* device : devices()) {
    const FreshCaches caches;
    const Executor function(script("%x, %rate : float", "return mul(x, sub(1., rate))"));
    for (const double rate : {0.0, 1.0, 0.5, -2.0})
      CHECK(values_of(function.call({counting({2}, *device), Scalar(rate)}, *device)[0])[1] == 1 - rate);
    CHECK(caches.plans() == 1);
    CHECK(caches.compilations() == 1);
  }
}

TEST_CASE("a float argument that planning reads is not compiled for") {
  const std::string body = GENERATE(
      "huber_loss(x, neg(x), 1, p)", "smooth_l1_loss(x, neg(x), 1, p)",
      "cross_entropy_loss(x, exp(x), None, 1, -100, p)",
      "cross_entropy_loss(x, argmax(x, 1), None, 1, -100, p)", "cosine_similarity(x, exp(x), 1, p)",
      "pairwise_distance(x, exp(x), p, p)", "dist(x, exp(x), p)", "cdist(x, x, p)",
      "linalg_vector_norm(x, p)", "var(x, [1], p)", "isclose(x, exp(x), p, p)", "dropout(x, p, true)",
      "feature_dropout(x, p, true)", "arange(p, 9., p)",
      "scaled_dot_product_attention(x, x, x, None, p, false, p)", "upsample_linear1d(x, [12], false, p)",
      "mul(x, tensor(p))", "mul(x, prim::TupleIndex(prim::TupleConstruct(x, p), 1))",
      "mul(x, __getitem__(list, 0))", "mul(x, tensor(list))");
  for (Device* device : devices()) {
    INFO(body << " on " << device->name());
    const FreshCaches caches;
    const Executor function(script("%x, %p : float, %list : float[]", "return " + body));
    const auto compile = [&](double p) {
      function.compile({counting({2, 3, 4}, *device), Scalar(p), Datum::list({Scalar(p)})}, *device);
      return caches.compilations();
    };
    const int64_t first = compile(0.25);
    CHECK(first > 0);
    CHECK(compile(0.3) == first);
  }
}

TEST_CASE("a function keeps its latest plans") {
  for (Device* device : devices()) {
    const FreshCaches caches({.plans = 2});
    const Executor function = adding(1);
    for (const int64_t size : {1, 2, 3, 2, 3}) function.call({counting({size}, *device)}, *device);
    CHECK(caches.plans() == 3);
    function.call({counting({1}, *device)}, *device);
    CHECK(caches.plans() == 4);
  }
  CHECK_THROWS_WITH(set_cache_limits({.plans = 0}), mentions("one plan"));
}

TEST_CASE("kernels that no plan uses are bounded, and the others stay") {
  for (Device* device : devices()) {
    const FreshCaches caches({.kernels = 1});
    const Data x = {counting({2}, *device)};
    const Executor held = adding(100);
    held.call(x, *device);
    for (int number = 2; number < 7; ++number) adding(number).call(x, *device);
    CHECK(caches.kernels() == 3);  // The one in use, one idle, and the newest.
    CHECK(values_of(held.call(x, *device)[0]) == Values{100, 101});
    adding(6).call(x, *device);
    adding(100).call(x, *device);
    CHECK(caches.compilations() == 6);
    CHECK(values_of(adding(2).call(x, *device)[0]) == Values{2, 3});
    CHECK(caches.compilations() == 7);
  }
}

TEST_CASE("releasing the caches frees everything idle, and functions go on working") {
  for (Device* device : devices()) {
    const FreshCaches caches;
    const Executor function = adding(1);
    const Data result = function.call({counting({2}, *device)}, *device);
    CHECK(caches.kernels() == 1);
    CHECK(cache_statistics().pooled_bytes > 0);
    release_caches();
    CHECK(caches.kernels() == 0);
    CHECK(cache_statistics().pooled_bytes == 0);
    CHECK(values_of(function.call(result, *device)[0]) == Values{2, 3});
    CHECK(caches.plans() == 2);
  }
}

TEST_CASE("pooled memory is bounded") {
  for (Device* device : devices()) {
    const FreshCaches caches({.pooled_bytes = 100'000});
    for (int64_t bytes = 1000; bytes < 60'000; bytes += 1000) {
      const Storage storage(*device, bytes);
      // A GPU's pool shrinks only when a request misses it.
      CHECK(cache_statistics().pooled_bytes <= (device->is_host() ? 100'000 : 165'536));
    }
  }
}

}  // namespace braze::detail::test
