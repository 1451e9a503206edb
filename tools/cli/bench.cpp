#include <algorithm>
#include <chrono>

#include "runtime/cache/caches.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "runtime/exec/faults.h"
#include "runtime/exec/random.h"
#include "runtime/exec/tensor.h"
#include "tools/cli/job.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// Real tensors, as in training: the default of ones would be folded into the kernels and never read.
std::vector<Datum> random_cotangents(const Job& job, Device& device) {
  std::vector<Datum> cotangents;
  for (const Type& type : job.result_types()) {
    const std::string name = fmt::format("cotangent.out{}", cotangents.size());
    cotangents.emplace_back();
    if (type.is_tensor() && is_floating(type.tensor.dtype))
      cotangents.back() =
          Tensor::from_host(random_tensor(type.tensor, job.settings.seed, name, false), device);
  }
  return cotangents;
}

/// The sorted times of as many calls of `step` as fit in `seconds`, and of three at least.
template <class Step>
std::vector<double> sample(double seconds, const Step& step) {
  constexpr size_t fewest = 3, most = 1'000'000;
  std::vector<double> times;
  const auto begin = Clock::now();
  while (times.size() < fewest || (times.size() < most && microseconds_since(begin) < seconds * 1e6)) {
    const auto start = Clock::now();
    step();
    times.push_back(microseconds_since(start));
  }
  std::sort(times.begin(), times.end());
  return times;
}

}  // namespace

void bench(const Settings& settings) {
  set_cache_limits({.disk_bytes = 0});  // It times compilation, which a hit would hide.
  const Job job(settings, Need::values);
  const Caller caller(job, settings.interpret);
  Device& device = caller.device();
  const std::vector<Datum> arguments = job.arguments_on(device);
  // Only the graph can change them, so weights are packed once, as a model's are.
  for (const Datum& leaf : flatten(arguments))
    if (leaf.is_tensor()) Tensor::storage_of(leaf).set_sealed(true);
  const std::vector<Datum> cotangents = settings.grad ? random_cotangents(job, device) : std::vector<Datum>();
  if (!device.is_host()) cuda::load_compiler();
  if (device.is_host() && !settings.interpret) cpu::load_compiler();
  set_seed(settings.seed);

  Report report;
  {
    const Progress progress("compiling");
    caller.call(arguments, cotangents, &report);
  }
  caller.announce_fallback(report);
  const auto whole_call = [&] {
    caller.call(arguments, cotangents);
    device.synchronize();
  };
  sample(settings.seconds / 5, whole_call);  // Warms the caches and the allocator.
  const std::vector<double> times = sample(settings.seconds, whole_call);
  const double median = times[times.size() / 2];

  // On a GPU, waiting for each call adds a latency that a program which queues its work does not pay.
  const size_t queued = device.is_host() ? 0 : std::min<size_t>(times.size(), 200);
  const auto start = Clock::now();
  for (size_t i = 0; i < queued; ++i) caller.call(arguments, cotangents);
  device.synchronize();
  const double queued_time = queued ? microseconds_since(start) / static_cast<double>(queued) : median;
  throw_pending_fault(device);

  if (settings.json) {
    fmt::print(
        R"({{"median_us": {:.3f}, "min_us": {:.3f}, "p90_us": {:.3f}, "queued_us": {:.3f}, "calls": {}, )"
        R"("compile_ms": {:.3f}, "plan_ms": {:.3f}, "kernels": {}, "library_calls": {}, "interpreted": {}, )"
        R"("device": "{}", "threads": {}}})"
        "\n",
        median, times.front(), times[times.size() * 9 / 10], queued_time, times.size(), report.compile_ms,
        report.plan_ms, report.kernels, report.library_calls, report.interpreted, device.name(),
        cpu::threads());
    return;
  }
  fmt::print("{:.2f} us a call (median of {}; fastest {:.2f}) on {}, {}\n", median, times.size(),
             times.front(), device.name(),
             queued ? fmt::format("{:.2f} us when queued", queued_time) : counted(cpu::threads(), "thread"));
  if (report.interpreted > 0)
    fmt::print("{} in the reference evaluator\n", counted(report.interpreted, "op"));
  else
    fmt::print("{} and {}, compiled in {:.1f} ms\n", counted(report.kernels, "kernel"),
               counted(report.library_calls, "library call"), report.compile_ms);
}

}  // namespace braze::detail::cli
