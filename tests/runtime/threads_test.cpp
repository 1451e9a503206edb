// Also the test to run under ThreadSanitizer.

#include <atomic>
#include <latch>
#include <thread>

#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/cpu.h"
#include "tests/runtime/support.h"

namespace braze::detail::test {
namespace {

/// Starts `body(index)` on eight threads at once, and returns on how many it gave true.
template <class Body>
int on_eight_threads(const Body& body) {
  std::latch ready(8);
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (int index = 0; index < 8; ++index)
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      right += body(index);
    });
  for (std::thread& thread : threads) thread.join();
  return right;
}

constexpr const char* two_kernels = "return add(x, x), sum(slice(x, 0, 1, 3))";

bool computes(const Executor& function, int64_t size, Device& device) {
  const Data x = {counting({size}, device)}, outputs = {counting({size}, device), counting({}, device)};
  function.call_into(x, outputs, device);
  return values_of(function.call(x, device)[1]) == Values{3} &&
         values_of(outputs[0]).back() == 2.0 * static_cast<double>(size - 1);
}

}  // namespace

TEST_CASE("eight threads that call one function plan and compile it once", "[threads]") {
  for (Device* device : devices()) {
    const FreshCaches caches;
    const Executor function(script("%x", two_kernels));
    CHECK(on_eight_threads([&](int) { return computes(function, 8, *device); }) == 8);
    CHECK(caches.plans() == 2);  // With outputs, and without.
    CHECK(caches.compilations() == 2);

    const FreshCaches again;
    CHECK(on_eight_threads([&](int) { return computes(Executor(script("%x", two_kernels)), 8, *device); }) ==
          8);
    CHECK(again.compilations() == 2);
  }
}

TEST_CASE("caches may shrink and be released while other threads call", "[threads]") {
  cpu::set_threads(2);
  for (Device* device : devices()) {
    const FreshCaches caches({.plans = 2, .kernels = 0, .pooled_bytes = 1000});
    const Executor function(script("%x", two_kernels));
    const auto work = [&](int index) {
      bool right = true;
      for (int round = 0; round < 6; ++round) {
        if (index < 2) release_caches();
        const int64_t size = device->is_host() && round == 3 ? 200'000 : 8 + 4 * (index % 3);
        right &= index == 7 ? computes(Executor(script("%x", two_kernels)), size, *device)
                            : computes(function, size, *device);
      }
      return right;
    };
    CHECK(on_eight_threads(work) == 8);
  }
  cpu::set_threads(0);
}

TEST_CASE("missing kernels are made side by side, and a failure is not kept", "[threads][host]") {
  KernelCache<std::string, std::string> cache;
  const std::vector<std::string> sources = {"a", "b", "a"};
  std::atomic<int> begun = 0, together = 0;
  const auto made = cache.get(sources, 2, [&](const std::string& source) {
    ++begun;
    for (int waits = 0; begun < 2 && waits < 30'000; ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    together += begun == 2;
    return source + "!";
  });
  CHECK(together == 2);
  CHECK((made[0] == made[2] && *made[0] == "a!" && *made[1] == "b!"));

  const std::vector<std::string> other = {"c"};
  CHECK_THROWS_WITH(cache.get(other, 1, [](const std::string&) -> std::string { fail("refused"); }),
                    mentions("refused"));
  CHECK(*cache.get(other, 1, [](const std::string& source) { return source; })[0] == "c");
}

}  // namespace braze::detail::test
