#include <braze/testing.h>

#include <numeric>

#include "api/callable.h"
#include "api/module/weights.h"
#include "runtime/compile/write_out.h"
#include "runtime/reference/evaluator.h"

namespace braze::testing {
namespace {

using detail::Datum, detail::flatten, detail::api::Access, detail::api::to_datum, detail::api::to_value;
using Data = std::vector<Datum>;

constexpr uint64_t shared_seed = 1;

/// What a caller sees of one call: the arguments as they are afterwards, the results and any gradients.
struct Outcome {
  Data leaves() const { return flatten({Datum::tuple(arguments), Datum::tuple(results)}); }

  Data arguments, results, gradients;
};

/// A subject's graph for some arguments, and all that the graph takes: weights and captured tensors too.
struct Bound {
  Bound(const Subject& subject, const std::vector<Value>& given) {
    const auto binding = detail::api::bind_values(subject.function(), given, arguments);
    executor = binding->executor;
    graph =
        without_derivatives(executor->shared_graph(), arguments, Access::inner(subject.function())->options);
  }

  /// The positions in flatten(arguments) of the floating tensors.
  std::vector<int> floating() const {
    const Data leaves = flatten(arguments);
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(leaves); ++i)
      if (is_floating_tensor(leaves[i])) positions.push_back(i);
    return positions;
  }

  Outcome interpret(const std::vector<int>& wrt = {}, const Data& cotangents = {}) const {
    const Data given = copy_data(arguments, detail::cpu_device());
    set_seed(shared_seed);
    const detail::Interpretation found = wrt.empty()
                                             ? detail::interpret(*graph, given)
                                             : interpret_with_gradients(*graph, given, wrt, cotangents);
    return {given, found.results, found.gradients};
  }

  Outcome run(Device target, const std::vector<int>& wrt = {}, const Data& cotangents = {}) const {
    detail::Device& device = Access::inner(target);
    const Data given = copy_data(arguments, device);
    set_seed(shared_seed);
    if (wrt.empty()) return {given, executor->call(given, device)};
    const auto found = executor->call_with_gradients(given, wrt, copy_data(cotangents, device), device);
    return {given, found.results, found.gradients};
  }

  Data arguments;
  std::shared_ptr<const detail::Executor> executor;
  std::shared_ptr<const detail::Graph> graph;
};

void assert_items_close(const std::vector<Value>& got, const std::vector<Value>& want,
                        const Tolerance& tolerance, const std::string& what) {
  if (got.size() != want.size())
    throw Failure(fmt::format("{}: there are {}, not {}", what, got.size(), want.size()));
  for (size_t i = 0; i < got.size(); ++i)
    assert_close(got[i], want[i], tolerance, fmt::format("{} {}", what, i));
}

void assert_all_close(const Data& got, const Data& want, const Tolerance& tolerance,
                      const std::string& what) {
  assert_items_close(to_value(Datum::list(got)).items(), to_value(Datum::list(want)).items(), tolerance,
                     what);
}

void assert_same_inputs(const Bound& one, const Bound& other) {
  assert_all_close(one.arguments, other.arguments, {0}, "what the two graphs take, weights included, item");
}

/// For each tensor: the first that has the same storage, and where it lies if that is an earlier one.
std::string sharing(const Outcome& outcome) {
  std::map<const detail::Storage*, size_t> owners;
  std::string text;
  size_t position = 0;
  for (const Datum& leaf : outcome.leaves()) {
    if (!leaf.is_tensor() || leaf.tensor()->type().numel() == 0) continue;
    const detail::Tensor tensor(leaf);
    const size_t owner = owners.emplace(tensor.storage().get(), position).first->second;
    text += owner == position++ ? " own" : fmt::format(" {}+{}", owner, tensor.offset());
  }
  return text;
}

void assert_same_outcome(const Outcome& got, const Outcome& want, const Tolerance& tolerance,
                         const std::string& where) {
  assert_all_close(got.results, want.results, tolerance, where + ", result");
  assert_all_close(got.arguments, want.arguments, tolerance, where + ", after the call, argument");
  if (sharing(got) != sharing(want))
    throw Failure(fmt::format("{}, arguments and results share memory as [{} ], not [{} ]", where,
                              sharing(got), sharing(want)));
}

/// A tensor for each floating leaf of `results`, and None for the others.
Data random_cotangents(const Data& results) {
  Data cotangents;
  for (const Datum& leaf : flatten(results)) {
    const uint64_t seed = 1000 + cotangents.size();
    Datum& cotangent = cotangents.emplace_back();
    if (is_floating_tensor(leaf))
      cotangent = to_datum(random_tensor(leaf.tensor()->type().sizes, leaf.tensor()->type().dtype, seed));
  }
  return cotangents;
}

double weighted_sum(const Data& results, const Data& cotangents) {
  const Data leaves = flatten(results);
  double total = 0;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!is_floating_tensor(leaves[i])) continue;
    const std::vector<double> values = Access::outer(leaves[i]).to_vector<double>(),
                              weights = Access::outer(cotangents[i]).to_vector<double>();
    total = std::inner_product(values.begin(), values.end(), weights.begin(), total);
  }
  return total;
}

}  // namespace

void assert_close(const Value& got, const Value& want, const Tolerance& tolerance, const std::string& what) {
  const Datum ours = to_datum(got), theirs = to_datum(want);
  if (got.kind() != want.kind())
    throw Failure(fmt::format("{} is {}, not {}", what, to_string(ours.type()), to_string(theirs.type())));
  if (theirs.is_sequence()) return assert_items_close(got.items(), want.items(), tolerance, what + ", item");
  if (want.kind() == Value::Kind::string && got.string() != want.string())
    throw Failure(fmt::format("{} is \"{}\", not \"{}\"", what, got.string(), want.string()));
  if (!theirs.is_tensor() && !theirs.is_number()) return;
  const auto tensor = [](const Datum& leaf) {
    return Access::outer(detail::api::number_as_tensor(leaf, detail::cpu_device()));
  };
  const std::string complaint = compare(tensor(ours), tensor(theirs), tolerance).complaint;
  if (!complaint.empty()) throw Failure(fmt::format("{} differs: {}", what, complaint));
}

void assert_equivalent(const Subject& changed, const Subject& original, const std::vector<Value>& arguments) {
  const Bound bound(changed, arguments), reference(original, arguments);
  assert_same_inputs(bound, reference);
  const Outcome got = bound.interpret(), want = reference.interpret();
  assert_same_outcome(got, want, {0}, "against the original");
  const Data ours = got.leaves(), theirs = want.leaves();
  for (size_t i = 0; i < ours.size(); ++i)
    if (ours[i].is_tensor() &&
        !detail::Tensor(ours[i]).to_host().identical(detail::Tensor(theirs[i]).to_host()))
      throw Failure("against the original, a zero or a NaN has other bits");
}

void check_trace(const Subject& subject, const std::vector<Value>& arguments, const TraceCheck& check) {
  const Bound bound(subject, arguments), reference(check.reference.value_or(subject), arguments);
  assert_same_inputs(bound, reference);
  const Outcome expected = reference.interpret();
  const Data cotangents = random_cotangents(expected.results);
  const std::vector<int> wrt = check.gradients ? bound.floating() : std::vector<int>();
  const Data gradients = wrt.empty() ? Data() : reference.interpret(wrt, cotangents).gradients;

  std::vector<Device> devices = check.devices.empty() ? std::vector{Device::cpu()} : check.devices;
  if (check.devices.empty() && Device::cuda_count() > 0 && has_compiler(DeviceKind::cuda))
    devices.push_back(Device::cuda());
  for (const Device device : devices) {
    const std::string where = "on " + device.name();
    assert_same_outcome(bound.run(device), expected, check.tolerance, where);
    if (wrt.empty()) continue;
    const Outcome both = bound.run(device, wrt, cotangents);
    assert_same_outcome(both, expected, check.tolerance, where + " with gradients");
    assert_all_close(both.gradients, gradients,
                     check.gradient_tolerance.value_or(Tolerance{check.tolerance.relative, true}),
                     where + ", gradient");
  }
}

void gradcheck(const Subject& subject, const std::vector<Value>& arguments, double step, double tolerance,
               Device device) {
  const Bound bound(subject, arguments);
  const Data leaves = flatten(bound.arguments), cotangents = random_cotangents(bound.run(device).results);
  std::vector<int> wrt = bound.floating();
  std::erase_if(wrt, [&](int position) { return leaves[position].tensor()->type().dtype != DType::f64; });
  if (wrt.empty()) throw Failure("gradcheck needs a float64 argument");
  const Data gradients = bound.run(device, wrt, cotangents).gradients;

  for (size_t k = 0; k < wrt.size(); ++k) {
    const Tensor original = Access::outer(leaves[wrt[k]]);
    std::vector<double> values = original.to_vector<double>(), slopes;
    Data point = leaves;
    point[wrt[k]] = to_datum(Tensor::wrap(values).view(original.sizes()));
    Bound moved = bound;
    moved.arguments = unflatten(bound.arguments, point);
    for (double& value : values) {
      const double middle = value;
      const auto loss_at = [&](double offset) {
        value = middle + offset;
        return weighted_sum(moved.run(device).results, cotangents);
      };
      slopes.push_back((loss_at(step) - loss_at(-step)) / (2 * step));
      value = middle;
    }
    assert_close(to_value(gradients[k]), Tensor::wrap(slopes).view(original.sizes()), {tolerance},
                 fmt::format("against finite differences, the gradient of argument {}", wrt[k]));
  }
}

void assert_kernels(const Subject& subject, const std::vector<Value>& arguments, int64_t count,
                    Device device) {
  const int64_t launched = BoundCall(subject.function(), arguments).copy(device).run().kernels;
  if (launched != count)
    throw Failure(fmt::format("on {} the graph launches {} kernels, not {}", device.name(), launched, count));
}

}  // namespace braze::testing
