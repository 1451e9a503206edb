// What calls, new sizes and the caches cost, through the public API on the CPU. See docs/runtime.md.
// versus.py reads the lines for warm calls, of this build and of others.

#include <braze/braze.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <new>

#include "timing.h"

namespace {
thread_local int64_t allocations = 0;
}

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  const auto step = static_cast<size_t>(alignment);
  if (void* memory = std::aligned_alloc(step, (bytes / step + 1) * step)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace {

using braze::Expr;
using braze::statistics;
using braze::Tensor;
using braze::bench::microseconds_of;
using braze::bench::quantile;

template <class... Args>
void row(std::string_view what, fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{:44} {}\n", what, fmt::format(format, std::forward<Args>(args)...));
  std::fflush(stdout);
}

int64_t resident_kib() {
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE) / 1024;
}

Expr scale_add_relu(Expr x, Expr y) { return relu(x + 0.5 * y); }

/// Ten times five ops, the last of which are a row's mean and its use.
Expr fifty_ops(Expr x, Expr bias) {
  for (int layer = 0; layer < 10; ++layer) {
    x = tanh(x * 0.9 + bias);
    x = layer < 9 ? x * sigmoid(x) : x - mean(x, {-1}, true);
  }
  return x;
}

/// No two of its kernels are alike.
std::vector<Expr> eight_kernels(const std::vector<Expr>& inputs) {
  std::vector<Expr> results;
  for (const Expr& x : inputs) results.push_back(softmax(tanh(x) * (results.size() + 2.0), -1));
  return results;
}

template <class Call>
void time_warm_call(std::string_view what, const Call& call) {
  constexpr int batches = 1000, calls = 1000;
  std::vector<double> times(batches);
  for (int i = 0; i < calls; ++i) call();
  resident_kib();
  const int64_t resident = resident_kib(), before = allocations;
  for (double& time : times)
    time = microseconds_of([&] {
      for (int i = 0; i < calls; ++i) call();
    });
  const double each = static_cast<double>(allocations - before) / (batches * calls);
  const int64_t grown = resident_kib() - resident;
  row(what, "{:.3f} us, {:g} allocations; {:+} KiB after a million calls", quantile(times, 0.5) / calls, each,
      grown);
}

void warm_calls() {
  float a[8] = {}, b[8] = {}, c[8] = {};
  const Tensor x = Tensor::wrap(a), y = Tensor::wrap(b), out = Tensor::wrap(c);
  const auto f = braze::jit(scale_add_relu);
  const double first = microseconds_of([&] { f.into(out, x, y); });
  const braze::Statistics once = statistics();
  const double second = microseconds_of([&] { f.into(out, x, y); });
  row("first call, with opening LLVM", "{:.1f} ms", first / 1000);
  row("second call", "{:.1f} us, {} plans, {} compilations", second, statistics().plans - once.plans,
      statistics().compilations - once.compilations);
  time_warm_call("warm call on 8 floats, given its output", [&] { f.into(out, x, y); });
  time_warm_call("warm call on 8 floats, making its output", [&] { f(x, y); });

  const auto step = braze::jit([](Expr p, Expr g, Expr rate) { return p - rate * g; });
  double rate = 1;
  step.into(x, x, y, rate);
  const braze::Statistics before = statistics();
  time_warm_call("in place, with a changing float", [&] { step.into(x, x, y, rate *= 0.999999); });
  row("", "{} plans, {} compilations", statistics().plans - before.plans,
      statistics().compilations - before.compilations);
}

void new_sizes() {
  constexpr int64_t sizes = 1000, width = 64;
  std::vector<float> memory(sizes * width);
  const Tensor bias = Tensor::wrap(memory.data(), {width});
  const auto f = braze::jit(fifty_ops);
  const int64_t before = statistics().compilations;
  std::vector<double> times;
  for (int64_t batch = 1; batch <= sizes; ++batch) {
    const Tensor x = Tensor::wrap(memory.data(), {batch, width});
    times.push_back(microseconds_of([&] { f.compile(x, bias); }));
  }
  row("1,000 batch sizes of a 50-op kernel", "{} compilations; a plan takes {:.0f} us, 99% at most {:.0f}",
      statistics().compilations - before, quantile(times, 0.5), quantile(times, 0.99));
}

void compile_eight(std::string_view what) {
  std::vector<Tensor> inputs;
  for (int64_t i = 0; i < 8; ++i) inputs.push_back(Tensor::empty({10 + i, 200 + 8 * i}));
  braze::release_caches();
  const braze::Statistics before = statistics();
  const double time = microseconds_of([&] { braze::jit(eight_kernels).compile(inputs); });
  row(what, "{:.1f} ms, {} compilations, {} from disk", time / 1000,
      statistics().compilations - before.compilations, statistics().disk_hits - before.disk_hits);
}

bool compilation(char* program) {
  braze::set_threads(1);
  compile_eight("8 kernels on 1 thread");
  braze::set_threads(0);
  compile_eight(fmt::format("8 kernels on {} threads", braze::threads()));

  std::string folder = std::filesystem::temp_directory_path() / "braze-bench-XXXXXX";
  if (!mkdtemp(folder.data())) return false;
  setenv("BRAZE_CACHE", folder.c_str(), 1);
  compile_eight("  and written to the disk cache");
  compile_eight("  read from it");
  char flag[] = "--second-process";
  char* arguments[] = {program, flag, nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0)
    waitpid(child, &status, 0);
  std::filesystem::remove_all(folder);
  return status == 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc > 1 && argv[1] == std::string_view("--second-process")) {
      compile_eight("  by a second process, with opening LLVM");
      return 0;
    }
    setenv("BRAZE_CACHE", "off", 1);
    warm_calls();
    new_sizes();
    return compilation(argv[0]) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
