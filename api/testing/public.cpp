// braze/testing.h, on the checks that braze's own tests use.

#include <braze/call.h>
#include <braze/testing.h>

#include "api/callable.h"
#include "api/testing/checks.h"
#include "ir/base/philox.h"
#include "runtime/compile/write_out.h"

namespace braze::testing {
namespace {

namespace checks = detail::testing;
using detail::api::Access;

/// A subject's graph for some arguments, and all that the graph takes: weights and captured tensors too.
struct Bound {
  Bound(const Subject& subject, const std::vector<Value>& given) {
    const auto binding = detail::api::bind_values(subject.function(), given, arguments);
    graph = without_derivatives(binding->executor->shared_graph(), arguments,
                                Access::inner(subject.function())->options);
  }

  /// Throws a Failure unless the other's graph can run on these arguments in place of its own.
  void require_like(const Bound& other) const {
    checks::assert_close(detail::Datum::list(arguments), detail::Datum::list(other.arguments), {0},
                         "what the two graphs take, weights included");
  }

  std::vector<detail::Datum> arguments;
  std::shared_ptr<const detail::Graph> graph;
};

}  // namespace

Tensor random_tensor(const Shape& sizes, DType dtype, uint64_t seed, double low, double high) {
  return Access::outer(checks::random_tensor(sizes, dtype, seed, low, high));
}

Tensor random_input(const std::string& name, const Shape& sizes, DType dtype, uint64_t seed, bool positive) {
  auto key = static_cast<int64_t>(seed);
  for (const unsigned char letter : name) key = detail::philox_bits(key, letter);
  detail::HostTensor tensor(dtype, sizes);
  for (int64_t i = 0, count = tensor.type().numel(); i < count; ++i) {
    const auto bits = static_cast<uint64_t>(detail::philox_bits(key, i));
    const double unit = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    if (detail::is_floating(dtype))
      tensor.set(i, positive ? unit : 2 * unit - 1);
    else
      tensor.set(i, dtype == DType::boolean ? detail::Scalar(unit < 0.5)
                                            : detail::Scalar(1 + static_cast<int>(9 * unit)));
  }
  return Access::outer(detail::Tensor::from_host(tensor));
}

Comparison compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  return detail::compare(Access::inner(got).to_host(), Access::inner(want).to_host(), tolerance);
}

void assert_close(const Value& got, const Value& want, const Tolerance& tolerance) {
  checks::assert_close(detail::api::to_datum(got), detail::api::to_datum(want), tolerance);
}

void assert_equivalent(const Subject& changed, const Subject& original, const std::vector<Value>& arguments) {
  const Bound ours(changed, arguments), theirs(original, arguments);
  ours.require_like(theirs);
  checks::assert_equivalent(*ours.graph, *theirs.graph, ours.arguments);
}

void check_trace(const Subject& subject, const std::vector<Value>& arguments, const TraceCheck& check) {
  const Bound bound(subject, arguments), reference(check.reference.value_or(subject), arguments);
  checks::TraceCheck how{.tolerance = check.tolerance,
                         .gradients = check.gradients,
                         .options = Access::inner(subject.function())->options,
                         .reference = reference.graph.get()};
  for (const Device device : check.devices) how.devices.push_back(&Access::inner(device));
  bound.require_like(reference);
  checks::check_trace(*bound.graph, bound.arguments, how);
}

void gradcheck(const Subject& subject, const std::vector<Value>& arguments, double step, double tolerance,
               Device device) {
  const Bound bound(subject, arguments);
  checks::gradcheck(*bound.graph, bound.arguments, step, tolerance, Access::inner(device));
}

void assert_kernels(const Subject& subject, const std::vector<Value>& arguments, int64_t count,
                    Device device) {
  const int64_t launched = BoundCall(subject.function(), arguments).copy(device).run().kernels;
  if (launched != count)
    throw Failure(fmt::format("on {} the graph launches {} kernels, not {}", device.name(), launched, count));
}

}  // namespace braze::testing
