#include <braze/testing.h>

#include <algorithm>
#include <chrono>

#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

/// Real tensors, as in training: the default of ones would be folded into the kernels and never read.
std::map<int, Tensor> random_cotangents(const BoundCall& call, uint64_t seed, Device device) {
  const std::vector<ValueType> types = call.result_types();
  std::map<int, Tensor> cotangents;
  for (int i = 0; i < std::ssize(types); ++i)
    if (is_floating(types[i]))
      cotangents[i] = testing::random_input(fmt::format("cotangent.out{}", i), types[i].sizes().value(),
                                            types[i].dtype().value(), seed)
                          .to(device);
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
  const Device device = device_to_run(settings);
  const OnDevice on_device(device);
  Job job(settings, device);
  const std::vector<Value> arguments = job.arguments(Need::sealed);
  BoundCall call(job.method, arguments);
  if (settings.grad) call.differentiate(job.wrt(call), {}, random_cotangents(call, settings.seed, device));
  prepare_to_run(settings);
  if (!settings.interpret) load_compiler(device.is_cpu() ? DeviceKind::cpu : DeviceKind::cuda);
  set_seed(settings.seed);

  const auto repeat = [&] { return settings.interpret ? call.interpret() : call.run(); };
  const CallReport report = [&] {
    const Progress progress("compiling");
    return repeat();
  }();
  announce_fallback(settings, report);
  // A plain call is timed as a program makes it, unless each would start from another state.
  const bool is_plain = !settings.grad && !settings.interpret && job.source.assigned.empty();
  const auto one_call = [&] { is_plain ? void(job.method.call(arguments)) : void(repeat()); };
  const auto whole_call = [&] {
    one_call();
    device.synchronize();
  };
  sample(settings.seconds / 5, whole_call);  // Warms the caches and the allocator.
  const std::vector<double> times = sample(settings.seconds, whole_call);
  const double median = times[times.size() / 2];

  // On a GPU, waiting for each call adds a latency that a program which queues its work does not pay.
  const size_t queued = device.is_cpu() ? 0 : std::min<size_t>(times.size(), 200);
  const auto start = Clock::now();
  for (size_t i = 0; i < queued; ++i) one_call();
  device.synchronize();
  const double queued_time = queued ? microseconds_since(start) / static_cast<double>(queued) : median;

  if (settings.json)
    return fmt::print("{}", json_line({{"median_us", median},
                                       {"min_us", times.front()},
                                       {"p90_us", times[times.size() * 9 / 10]},
                                       {"queued_us", queued_time},
                                       {"calls", times.size()},
                                       {"compile_ms", report.compile_ms},
                                       {"plan_ms", report.plan_ms},
                                       {"kernels", report.kernels},
                                       {"library_calls", report.library_calls},
                                       {"interpreted", report.interpreted},
                                       {"device", device.name()},
                                       {"threads", threads()}}));
  fmt::print("{:.2f} us a call (median of {}; fastest {:.2f}) on {}, {}\n", median, times.size(),
             times.front(), device.name(),
             queued ? fmt::format("{:.2f} us when queued", queued_time) : counted(threads(), "thread"));
  if (report.interpreted > 0)
    fmt::print("{} in the reference evaluator\n", counted(report.interpreted, "op"));
  else
    fmt::print("{} and {}, compiled in {:.1f} ms\n", counted(report.kernels, "kernel"),
               counted(report.library_calls, "library call"), report.compile_ms);
}

}  // namespace braze::cli
