#include <braze/braze.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "tests/support/catch.h"
#include "tests/support/skip.h"

using braze::Expr, braze::Tensor;

namespace {

constexpr rlim_t mebibyte = 1 << 20;

rlim_t mapped_bytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGE_SIZE);
}

bool can_cap() {
  const bool is_sanitized = mapped_bytes() > mebibyte * mebibyte;
  return !skipped(is_sanitized, "a build without a sanitizer, which cannot run with little address space");
}

/// Whether `body` gets by with `spare` bytes of address space.
template <class Body>
bool fits_in(rlim_t spare, Body body) {
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit capped{mapped_bytes() + spare, before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &capped) == 0);
  bool fits = false;
  try {
    body();
    fits = true;
  } catch (const std::bad_alloc&) {
  } catch (const braze::Error&) {
  }
  setrlimit(RLIMIT_AS, &before);
  return fits;
}

/// Runs `body` with more and more memory until it succeeds. Returns how often it was refused.
template <class Body>
int refusals_of(Body body) {
  int refusals = 0;
  while (!fits_in(refusals * mebibyte, body)) REQUIRE(++refusals < 2000);
  return refusals;
}

}  // namespace

TEST_CASE("too little memory for a library is an exception, and the call works with more", "[shortage]") {
  if (!can_cap()) return;
  braze::set_threads(2);
  const Tensor ones = Tensor::full({256, 256}, 1);
  const auto [f, each] = GENERATE(table<braze::Function, float>({
      {braze::jit([](Expr x) { return exp(x - 1); }), 1},
      {braze::jit([](Expr x) { return matmul(x, x); }), 256},
      {braze::jit([](Expr x) { return conv2d(reshape(x, {1, 64, 32, 32}), reshape(x, {64, 64, 4, 4})); }),
       1024},
  }));
  Tensor result;
  CHECK(refusals_of([&, &f = f] { result = f(ones); }) > 0);
  CHECK(std::ranges::count(result.to_vector<float>(), each) == result.numel());
  // LLVM was not given up for missing.
  CHECK(braze::statistics().compilations > 0);
  braze::set_threads(0);
}

TEST_CASE("too little memory for threads' stacks does not end the process", "[shortage]") {
  if (!can_cap()) return;
  const Tensor x = Tensor::full({1024, 1024}, 2), result = Tensor::empty({1024, 1024});
  const auto [f, each] = GENERATE(table<braze::Function, float>({
      {braze::jit([](Expr a) { return a * a; }), 4},
      {braze::jit([](Expr a) { return matmul(a, a); }), 4096},
  }));
  braze::set_threads(1);
  f.into({result}, x);
  // A team that has shrunk must grow again.
  for (const int threads : {16, 2, 2, 16}) {
    braze::set_threads(threads);
    std::fill_n(result.data<float>(), result.numel(), 0);
    refusals_of([&, &f = f] { f.into({result}, x); });
    CHECK(std::ranges::count(result.to_vector<float>(), each) == result.numel());
  }
  braze::set_threads(0);
}

TEST_CASE("pooled memory makes way for a compilation", "[shortage]") {
  if (!can_cap()) return;
  const Tensor x = Tensor::of({3.0});
  braze::jit([](Expr a) { return -a; })(x);
  braze::set_cache_limits({.pooled_bytes = 512 * mebibyte});
  Tensor::empty({64 << 20});
  REQUIRE(braze::statistics().pooled_bytes >= 256 * mebibyte);
  CHECK(fits_in(mebibyte, [&] { braze::jit([](Expr a) { return atan(a); })(x); }));
  braze::set_cache_limits({});
}

TEST_CASE("a fork does not hang while another thread lacks the memory to compile", "[shortage]") {
  if (!can_cap()) return;
  const Tensor x = Tensor::of({3.0});
  braze::jit([](Expr a) { return -a; })(x);
  braze::release_caches();
  std::atomic<int> refusals = 0;
  CHECK(fits_in(48 * mebibyte, [&] {
    const std::jthread compiler([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        try {
          braze::jit([](Expr a) { return -a; })(x);
        } catch (const std::bad_alloc&) {
          ++refusals;
        }
      }
    });
    for (int forks = 0; forks < 200; ++forks) {
      const pid_t child = fork();
      if (child == 0) _exit(0);
      waitpid(child, nullptr, 0);
    }
  }));
  CHECK(refusals > 0);
}
