#include "runtime/compile/function.h"

#include "ir/base/locks.h"
#include "ir/ops/verifier.h"
#include "runtime/compile/destinations.h"
#include "runtime/compile/executor.h"

namespace braze::detail {
namespace {

/// Where a tensor in `datum` is that `device` cannot use; null if there is no such one.
const Device* other_device(const Datum& datum, const Device& device) {
  if (datum.is_tensor()) {
    const Device& home = Tensor::device_of(datum);
    return &home == &device || home.name() == device.name() ? nullptr : &home;
  }
  if (datum.is_sequence())
    for (const Datum& item : datum.items())
      if (const Device* other = other_device(item, device)) return other;
  return nullptr;
}

void check_devices(std::span<const Datum> data, std::string_view what, const Device& device) {
  for (size_t i = 0; i < data.size(); ++i)
    if (const Device* other = other_device(data[i], device))
      fail("{} {} is on {}, but the call is on {}", what, i, other->name(), device.name());
}

void check_outputs(std::span<const Datum> outputs, const Device& device) {
  check_devices(outputs, "output", device);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].is_tensor() && Tensor::storage_of(outputs[i]).is_read_only())
      fail("the memory of output {} is read-only", i);
}

/// Checks the arguments and readies the report.
struct Begun {
  Begun(const Graph& graph, std::span<const Datum> arguments, Device& device, Report* report)
      : call{device, report} {
    if (arguments.size() != graph.input_count())
      fail("the graph takes {} arguments, but got {}", graph.input_count(), arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      if (const Device* other = other_device(arguments[i], device))
        fail_at(location_of(*graph.input(i)), "%{} is on {}, but the call is on {}", graph.input(i)->name,
                other->name(), device.name());
    append_leaves(arguments, leaves);
    if (report) report->written.assign(leaves.size(), false);
    call.leaves = leaves;
  }

  CallMemory memory;
  LeafList leaves{&memory};
  Call call;
};

}  // namespace

Function::Function(std::shared_ptr<const Graph> graph, const Options& options) {
  const ForkDelay delay;
  verify(*graph);
  executor_ = std::make_shared<Executor>(std::move(graph), options);
}

const Graph& Function::graph() const { return executor_->graph(); }

std::vector<Datum> Function::call(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  const Begun begun(graph(), arguments, device, report);
  return executor_->run(arguments, begun.call);
}

void Function::call_flat(std::span<const Datum> arguments, std::vector<Datum>& results, Device& device,
                         Report* report) const {
  Begun begun(graph(), arguments, device, report);
  if (!executor_->run_flat(arguments, results, begun.call, begun.memory))
    results = flatten(call({arguments.begin(), arguments.end()}, device, report));
}

void Function::call_into(std::span<const Datum> arguments, std::span<const Datum> outputs, Device& device,
                         Report* report) const {
  Begun begun(graph(), arguments, device, report);
  check_outputs(outputs, device);
  if (!executor_->run_into(arguments, outputs, begun.call, begun.memory))
    copy_results(flatten(call({arguments.begin(), arguments.end()}, device, report)), outputs, device,
                 report);
}

bool Function::compile(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  const Begun begun(graph(), arguments, device, report);
  return executor_->compile(arguments, begun.call);
}

bool Function::compile_into(const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                            Device& device) const {
  const Begun begun(graph(), arguments, device, nullptr);
  check_outputs(outputs, device);
  if (executor_->compile_into(arguments, outputs, begun.call)) return true;
  executor_->compile(arguments, begun.call);
  return false;
}

ResultsAndGradients Function::call_with_gradients(const std::vector<Datum>& arguments,
                                                  const std::vector<int>& wrt,
                                                  const std::vector<Datum>& cotangents, Device& device,
                                                  Report* report) const {
  const Begun begun(graph(), arguments, device, report);
  check_devices(cotangents, "cotangent", device);
  return executor_->differentiate(arguments, wrt, cotangents, begun.call);
}

}  // namespace braze::detail
