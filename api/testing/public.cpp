// braze/testing.h, on the checks that braze's own tests use.

#include <braze/testing.h>

#include "api/callable.h"
#include "api/testing/checks.h"
#include "api/trace/trace.h"
#include "runtime/compile/write_out.h"

namespace braze::testing {
namespace {

namespace checks = detail::testing;
using detail::api::Access;

template <class Check>
void report(Check check) {
  try {
    check();
  } catch (const checks::Failure& failure) {
    throw Failure(failure.what());
  }
}

/// A subject's graph for some arguments, and all that the graph takes: weights and captured tensors too.
struct Bound {
  Bound(const Subject& subject, const std::vector<Value>& given) {
    if (detail::api::Trace::is_active()) detail::fail("a check cannot run while a function is traced");
    const detail::api::Callable& callable = *Access::inner(subject.function());
    callable.check_count(given.size());
    detail::api::Arguments flat{.count = given.size()};
    for (const Value& argument : given) flat.add(argument);
    binding = callable.bind(flat);
    arguments = std::move(flat.data);
    options = callable.options;
    written_out = without_derivatives(binding->executor->shared_graph(), arguments, options);
  }

  const detail::Graph& graph() const { return *written_out; }

  /// Throws a Failure unless the other's graph can run on these arguments in place of its own.
  void require_like(const Bound& other) const {
    checks::assert_close(detail::Datum::list(arguments), detail::Datum::list(other.arguments), {0},
                         "what the two graphs take, weights included");
  }

  std::shared_ptr<const detail::api::Binding> binding;
  std::vector<detail::Datum> arguments;
  detail::Options options;
  std::shared_ptr<const detail::Graph> written_out;
};

detail::Tolerance inner(const Tolerance& tolerance) { return {tolerance.relative, tolerance.scaled}; }

}  // namespace

Tensor random_tensor(const Shape& sizes, DType dtype, uint64_t seed, double low, double high) {
  return Access::outer(checks::random_tensor(sizes, dtype, seed, low, high));
}

void assert_close(const Value& got, const Value& want, const Tolerance& tolerance) {
  report([&] {
    checks::assert_close(detail::api::to_datum(got), detail::api::to_datum(want), inner(tolerance));
  });
}

void assert_equivalent(const Subject& changed, const Subject& original, const std::vector<Value>& arguments) {
  const Bound ours(changed, arguments), theirs(original, arguments);
  report([&] {
    ours.require_like(theirs);
    checks::assert_equivalent(ours.graph(), theirs.graph(), ours.arguments);
  });
}

void check_trace(const Subject& subject, const std::vector<Value>& arguments, const TraceCheck& check) {
  const Bound bound(subject, arguments), reference(check.reference.value_or(subject), arguments);
  checks::TraceCheck how{.tolerance = inner(check.tolerance),
                         .gradients = check.gradients,
                         .options = bound.options,
                         .reference = &reference.graph()};
  for (const Device device : check.devices) how.devices.push_back(&Access::inner(device));
  report([&] {
    bound.require_like(reference);
    checks::check_trace(bound.graph(), bound.arguments, how);
  });
}

void gradcheck(const Subject& subject, const std::vector<Value>& arguments, double step, double tolerance,
               Device device) {
  const Bound bound(subject, arguments);
  report([&] { checks::gradcheck(bound.graph(), bound.arguments, step, tolerance, Access::inner(device)); });
}

void assert_kernels(const Subject& subject, const std::vector<Value>& arguments, int64_t count,
                    Device device) {
  const Bound bound(subject, arguments);
  detail::Device& target = Access::inner(device);
  detail::Report counts;
  bound.binding->executor->call(checks::copy_arguments(bound.arguments, target), target, &counts);
  if (counts.kernels != count)
    throw Failure(
        fmt::format("on {} the graph launches {} kernels, not {}", device.name(), counts.kernels, count));
}

/// Copies share their checks, so a change makes new ones.
template <class Add>
FileCheck& FileCheck::with(Add add) {
  auto changed =
      checks_ ? std::make_shared<checks::FileCheck>(*checks_) : std::make_shared<checks::FileCheck>();
  report([&] { add(*changed); });
  checks_ = std::move(changed);
  return *this;
}

FileCheck FileCheck::parse(std::string_view script) {
  return FileCheck().with([&](checks::FileCheck& all) { all = checks::FileCheck::parse(script); });
}

FileCheck& FileCheck::check(const std::string& pattern) {
  return with([&](checks::FileCheck& all) { all.check(pattern); });
}

FileCheck& FileCheck::check_not(const std::string& pattern) {
  return with([&](checks::FileCheck& all) { all.check_not(pattern); });
}

FileCheck& FileCheck::check_next(const std::string& pattern) {
  return with([&](checks::FileCheck& all) { all.check_next(pattern); });
}

FileCheck& FileCheck::check_same(const std::string& pattern) {
  return with([&](checks::FileCheck& all) { all.check_same(pattern); });
}

FileCheck& FileCheck::check_count(const std::string& pattern, size_t count, bool exactly) {
  return with([&](checks::FileCheck& all) { all.check_count(pattern, count, exactly); });
}

FileCheck& FileCheck::check_dag(const std::string& pattern) {
  return with([&](checks::FileCheck& all) { all.check_dag(pattern); });
}

void FileCheck::run(std::string_view text) const {
  report([&] { (checks_ ? *checks_ : checks::FileCheck()).run(text); });
}

}  // namespace braze::testing
