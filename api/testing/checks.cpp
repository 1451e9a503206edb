#include "api/testing/checks.h"

#include <cmath>
#include <map>

#include "api/module/weights.h"
#include "ir/base/philox.h"
#include "runtime/compile/executor.h"
#include "runtime/cuda/cuda.h"
#include "runtime/exec/random.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail::testing {
namespace {

using Data = std::vector<Datum>;

constexpr uint64_t shared_seed = 1;

HostTensor on_host(const Datum& leaf) { return Tensor(api::number_as_tensor(leaf, cpu_device())).to_host(); }

void assert_all_close(const Data& got, const Data& want, const Tolerance& tolerance,
                      const std::string& what) {
  if (got.size() != want.size())
    throw Failure(fmt::format("{}: there are {}, not {}", what, got.size(), want.size()));
  for (size_t i = 0; i < got.size(); ++i)
    assert_close(got[i], want[i], tolerance, fmt::format("{} {}", what, i));
}

/// For each tensor: the first that has the same storage, and where it lies if that is an earlier one.
std::string sharing(const Data& arguments, const Data& results) {
  std::map<const Storage*, size_t> owners;
  std::string text;
  size_t position = 0;
  for (const Datum& leaf : flatten({Datum::tuple(arguments), Datum::tuple(results)})) {
    if (!leaf.is_tensor() || Tensor(leaf).numel() == 0) continue;
    const Tensor tensor(leaf);
    const size_t owner = owners.emplace(tensor.storage().get(), position).first->second;
    text += owner == position++ ? " own" : fmt::format(" {}+{}", owner, tensor.offset());
  }
  return text;
}

/// What a caller sees of one call: the results, and the arguments as they are afterwards.
struct Outcome {
  Data arguments, results;
};

Outcome interpret_copies(const Graph& graph, const Data& arguments) {
  Outcome outcome{copy_arguments(arguments)};
  set_seed(shared_seed);
  outcome.results = interpret(graph, outcome.arguments).results;
  return outcome;
}

void assert_same_outcome(const Outcome& got, const Outcome& want, const Tolerance& tolerance,
                         const std::string& where) {
  assert_all_close(got.results, want.results, tolerance, where + ", result");
  assert_all_close(got.arguments, want.arguments, tolerance, where + ", after the call, argument");
  const std::string shared = sharing(got.arguments, got.results),
                    wanted = sharing(want.arguments, want.results);
  if (shared != wanted)
    throw Failure(
        fmt::format("{}, arguments and results share memory as [{} ], not [{} ]", where, shared, wanted));
}

double weighted_sum(const Data& results, const Data& cotangents) {
  const Data leaves = flatten(results);
  double total = 0;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!is_floating_tensor(leaves[i])) continue;
    const HostTensor values = on_host(leaves[i]), weights = on_host(cotangents[i]);
    for (int64_t e = 0; e < values.type().numel(); ++e)
      total += values.get(e).to_double() * weights.get(e).to_double();
  }
  return total;
}

}  // namespace

Tensor random_tensor(const Shape& sizes, DType dtype, uint64_t seed, double low, double high) {
  HostTensor host(dtype, sizes);
  for (int64_t i = 0; i < numel(sizes); ++i) {
    const auto bits = static_cast<uint64_t>(philox_bits(static_cast<int64_t>(seed), i));
    const double value = low + (high - low) * std::ldexp(static_cast<double>(bits >> 11), -53);
    host.set(i, is_floating(dtype) ? value : std::floor(value));
  }
  return Tensor::from_host(host);
}

Data random_cotangents(const Data& results) {
  Data cotangents;
  for (const Datum& leaf : flatten(results)) {
    const uint64_t seed = 1000 + cotangents.size();
    cotangents.push_back(
        is_floating_tensor(leaf) ? random_tensor(Tensor(leaf).sizes(), Tensor(leaf).dtype(), seed) : Datum());
  }
  return cotangents;
}

Tensor tensor_of(const Shape& sizes, const std::vector<double>& values, DType dtype) {
  if (std::ssize(values) != numel(sizes))
    throw Failure(
        fmt::format("the sizes {} need {} values, not {}", to_string(sizes), numel(sizes), values.size()));
  HostTensor host(dtype, sizes);
  for (int64_t i = 0; i < std::ssize(values); ++i) host.set(i, Scalar(values[i]).to(dtype));
  return Tensor::from_host(host);
}

Data copy_arguments(const Data& arguments, Device& device) { return copy_data(arguments, device); }

std::vector<Device*> devices_present() {
  std::vector<Device*> devices{&cpu_device()};
  if (cuda::device_count() > 0 && cuda::nvrtc_available()) devices.push_back(&cuda_device());
  return devices;
}

void assert_close(const Datum& got, const Datum& want, const Tolerance& tolerance, const std::string& what) {
  if (got.kind() != want.kind())
    throw Failure(fmt::format("{} is {}, not {}", what, to_string(got.type()), to_string(want.type())));
  if (want.is_sequence()) return assert_all_close(got.items(), want.items(), tolerance, what + ", item");
  if (want.kind() == Kind::string && got.string() != want.string())
    throw Failure(fmt::format("{} is \"{}\", not \"{}\"", what, got.string(), want.string()));
  if (!want.is_tensor() && !want.is_number()) return;
  const std::string complaint = compare(on_host(got), on_host(want), tolerance).complaint;
  if (!complaint.empty()) throw Failure(fmt::format("{} differs: {}", what, complaint));
}

void assert_equivalent(const Graph& graph, const Graph& original, const Data& arguments) {
  const Outcome got = interpret_copies(graph, arguments), want = interpret_copies(original, arguments);
  assert_same_outcome(got, want, {0}, "against the original");
  const auto leaves = [](const Outcome& outcome) {
    return flatten({Datum::tuple(outcome.arguments), Datum::tuple(outcome.results)});
  };
  const Data ours = leaves(got), theirs = leaves(want);
  for (size_t i = 0; i < ours.size(); ++i)
    if (ours[i].is_tensor() && !on_host(ours[i]).identical(on_host(theirs[i])))
      throw Failure("against the original, a zero or a NaN has other bits");
}

void check_trace(const Graph& graph, const Data& arguments, const TraceCheck& check) {
  const Graph& reference = check.reference ? *check.reference : graph;
  const Outcome expected = interpret_copies(reference, arguments);

  const Data leaves = flatten(arguments), cotangents = random_cotangents(expected.results);
  std::vector<int> wrt;
  for (int i = 0; check.gradients && i < std::ssize(leaves); ++i)
    if (is_floating_tensor(leaves[i])) wrt.push_back(i);
  Data expected_gradients;
  set_seed(shared_seed);
  if (!wrt.empty())
    expected_gradients =
        interpret_with_gradients(reference, copy_arguments(arguments), wrt, cotangents).gradients;

  const Executor function(copy_graph(graph), check.options);
  for (Device* device : check.devices.empty() ? devices_present() : check.devices) {
    Data given = copy_arguments(arguments, *device);
    set_seed(shared_seed);
    assert_same_outcome({given, function.call(given, *device)}, expected, check.tolerance,
                        "on " + device->name());
    if (wrt.empty()) continue;

    given = copy_arguments(arguments, *device);
    set_seed(shared_seed);
    const auto both = function.call_with_gradients(given, wrt, copy_arguments(cotangents, *device), *device);
    assert_same_outcome({given, both.results}, expected, check.tolerance,
                        "on " + device->name() + " with gradients");
    assert_all_close(both.gradients, expected_gradients,
                     check.gradient_tolerance.value_or(Tolerance{check.tolerance.relative, true}),
                     "on " + device->name() + ", gradient");
  }
}

void gradcheck(const Graph& graph, const Data& arguments, double step, double tolerance, Device& device) {
  const Executor function(copy_graph(graph));
  const Data leaves = flatten(arguments);
  const auto results_at = [&](const Data& point) {
    set_seed(shared_seed);
    return function.call(copy_arguments(unflatten(arguments, point), device), device);
  };
  const Data cotangents = random_cotangents(results_at(leaves));
  std::vector<int> wrt;
  for (int i = 0; i < std::ssize(leaves); ++i)
    if (is_floating_tensor(leaves[i]) && Tensor(leaves[i]).dtype() == DType::f64) wrt.push_back(i);
  if (wrt.empty()) throw Failure("gradcheck needs a float64 argument");
  set_seed(shared_seed);
  const Data gradients = function
                             .call_with_gradients(copy_arguments(arguments, device), wrt,
                                                  copy_arguments(cotangents, device), device)
                             .gradients;

  for (size_t k = 0; k < wrt.size(); ++k) {
    HostTensor values = on_host(leaves[wrt[k]]), slopes(DType::f64, values.sizes());
    Data point = leaves;
    for (int64_t e = 0; e < values.type().numel(); ++e) {
      const double middle = values.get(e).to_double();
      const auto loss_at = [&](double value) {
        values.set(e, value);
        point[wrt[k]] = Tensor::from_host(values);
        return weighted_sum(results_at(point), cotangents);
      };
      slopes.set(e, (loss_at(middle + step) - loss_at(middle - step)) / (2 * step));
      values.set(e, middle);
    }
    assert_close(gradients[k], Tensor::from_host(slopes), {tolerance},
                 fmt::format("against finite differences, the gradient of argument {}", wrt[k]));
  }
}

void assert_kernels(const Graph& graph, const Data& arguments, int64_t count, Device& device) {
  Report report;
  Executor(copy_graph(graph)).call(copy_arguments(arguments, device), device, &report);
  if (report.kernels != count)
    throw Failure(
        fmt::format("on {} the graph launches {} kernels, not {}", device.name(), report.kernels, count));
}

}  // namespace braze::detail::testing
