#include "runtime/cache/kernel_cache.h"

#include <cstdlib>
#include <exception>
#include <thread>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

/// A compiler's own statics are destroyed at exit, after which it would crash.
std::atomic<bool> compilers_are_gone = false;

}  // namespace

// On threads of its own, rather than the kernels' pool: these tasks are long, and may wait for each other.
void compile_side_by_side(size_t count, int threads, const std::function<void(size_t)>& task) {
  if (compilers_are_gone) fail("cannot compile while the program exits. Make the same call once before that");
  const ForkDelay delay;
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        task(i);
        // Registered once a compiler's statics exist, so that it runs ahead of their destructors.
        [[maybe_unused]] static const int watching_exit = std::atexit([] { compilers_are_gone = true; });
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(count);
  try {
    while (helpers.size() + 1 < std::min<size_t>(count, threads))
      helpers.emplace_back([&] {
        ForkDelay::inherit();
        work();
      });
  } catch (const std::exception&) {  // Those that started do it all.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& error : errors)
    if (error) std::rethrow_exception(error);
}

}  // namespace braze::detail
