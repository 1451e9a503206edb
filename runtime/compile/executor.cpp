#include "runtime/compile/executor.h"

#include <algorithm>
#include <chrono>

#include "fuser/lower/host_steps.h"
#include "ir/graph/derivative_node.h"
#include "ir/ops/verifier.h"
#include "runtime/compile/backward_call.h"
#include "runtime/compile/copies.h"
#include "runtime/compile/destinations.h"
#include "runtime/compile/split.h"

namespace braze::detail {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// The executor's pieces write through views of the caller's arguments.
void report_write(const Tensor& written, const Call& call) {
  for (size_t i = 0; i < call.leaves.size(); ++i) {
    if (!call.leaves[i]->is_tensor()) continue;
    const Tensor argument(*call.leaves[i]);
    if (argument.numel() == 0 ? argument.storage() == written.storage() : argument.may_overlap(written))
      call.report->written[i] = true;
  }
}

void run_plan(const Executable& executable, Leaves leaves, std::vector<Datum>& outputs, const Call& call,
              CallMemory& memory) {
  const Interface& interface = executable.interface;
  for (const int position : interface.written) {
    const Storage& storage = Tensor::storage_of(*leaves[position]);
    if (storage.is_read_only())
      fail_at(interface.first_write ? interface.first_write->location : Location(),
              "cannot write to {}, whose memory is read-only", to_string(Tensor::type_of(*leaves[position])));
    storage.note_write();
  }
  executable.plans[0]->run(leaves, outputs, memory);
  if (!call.report) return;
  call.report->count(*executable.plans[0]);
  // What a plan writes overlaps none of its other arguments, so with the caller's own there is no search.
  const bool are_own = std::ranges::mismatch(call.leaves, leaves).in1 == call.leaves.end();
  for (const int position : interface.written) {
    if (are_own && position < std::ssize(call.leaves))
      call.report->written[position] = true;
    else
      report_write(Tensor(*leaves[position]), call);
  }
}

bool can_run(const Executable& executable, Leaves leaves, CallMemory& memory) {
  return !executable.plans.empty() &&
         !any_overlap(leaves, executable.interface.assumptions.exclusive, memory);
}

/// Whether the plan's outputs are all that there is to a call.
bool can_run_flat(const Executable& executable, Leaves leaves, CallMemory& memory) {
  return !executable.interface.is_question && !executable.interface.nesting.changes_arguments() &&
         can_run(executable, leaves, memory);
}

std::string step_at(const std::string& what, const Location& location) {
  return location.source ? fmt::format("{}, at {}:{}", what, location.source->name, location.line) : what;
}

/// A call that keeps its own copy of the leaves, since a step of the host may change the lists they are in.
struct SteadyCall {
  explicit SteadyCall(const Call& given) : call{given.device, given.report} {
    for (const Datum* leaf : given.leaves) data.push_back(*leaf);
    for (const Datum& leaf : data) leaves.push_back(&leaf);
    call.leaves = leaves;
    call.has_steady_leaves = true;
    call.facts = given.facts;
  }

  std::vector<Datum> data;
  std::vector<const Datum*> leaves;
  Call call;
};

template <class Ints>
void append_ints(std::pmr::string& key, const Ints& values) {
  key.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int));
}

void check_outputs(std::span<const Datum> outputs, const Device& device) {
  check_devices(outputs, "output", device);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].is_tensor() && Tensor::storage_of(outputs[i]).is_read_only())
      fail("the memory of output {} is read-only", i);
}

/// Checks the arguments and readies the report.
struct OutermostCall {
  OutermostCall(const Graph& graph, std::span<const Datum> arguments, Device& device, Report* report)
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

void Report::count(const Plan& plan) {
  kernels += plan.kernels();
  library_calls += plan.library_calls();
  scratch_bytes = std::max(scratch_bytes, plan.scratch_bytes());
}

Executor::Executor(std::shared_ptr<const Graph> graph, const Options& options)
    : Executor(std::move(graph), options, {}) {
  const ForkDelay delay;
  verify(*graph_);
}

Executor::Executor(std::shared_ptr<const Graph> graph, const Options& options, Execution execution,
                   bool single_op)
    : graph_(std::move(graph)), options_(options), execution_(std::move(execution)), single_op_(single_op) {
  if (last_node_with_history(*graph_)) return;
  for (const Node& node : graph_->nodes()) {
    if (node.inputs().empty() || node.input(0)->node() || node.input(0)->type.kind != Kind::list) continue;
    const auto overload = find_overload(node);
    if (!changes_list_ && overload && overload->row->effect == Effect::stores) changes_list_ = &node;
  }
}

Executor::~Executor() = default;

std::vector<Datum> Executor::run(const std::vector<Datum>& arguments, const Call& given_call) const {
  std::optional<SteadyCall> steady;
  HandedFacts facts;
  // What follows a split is a graph of its own, which may be split again: a loop, so as not to recurse.
  std::vector<Datum> rest;
  for (const Executor* piece = this;;) {
    const std::vector<Datum>& given = piece == this ? arguments : rest;
    Found found;
    if (!piece->changes_list_)
      if (auto outputs = piece->run_whole({given}, steady ? steady->call : given_call, found))
        return found->interface.nesting.rebuild(std::move(*outputs), given);
    const Split& split = found ? piece->split_at(found->stop(), found->step)
                               : piece->split_at(*piece->changes_list_, "a change to a list");
    const bool starts_facts = !given_call.facts && split.hands_on_facts();
    if (!steady && (starts_facts || (given_call.report && !given_call.has_steady_leaves)))
      steady.emplace(given_call);
    if (starts_facts) steady->call.facts = &facts;
    rest = split.run_through_node(given, steady ? steady->call : given_call);
    piece = &split.rest();
  }
}

ResultsAndGradients Executor::call_with_gradients(const std::vector<Datum>& arguments,
                                                  const std::vector<int>& wrt,
                                                  const std::vector<Datum>& cotangents, Device& device,
                                                  Report* report) const {
  check_devices(cotangents, "cotangent", device);
  const DerivativeRequest derivative{wrt};
  Found found;
  const std::vector<Datum> outputs =
      run_derivative({arguments, {}, &derivative, &cotangents}, device, report, found);
  return {found->interface.nesting.rebuild(outputs, arguments),
          {outputs.end() - std::ssize(wrt), outputs.end()}};
}

BackwardCall Executor::call_forward(const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                    std::vector<Datum>& results, Device& device, Report* report) const {
  const DerivativeRequest derivative{.wrt = wrt, .form = DerivativeRequest::Form::second_phase};
  Found found;
  std::vector<Datum> outputs = run_derivative({arguments, {}, &derivative}, device, report, found);
  BackwardCall backward(found, outputs, device);
  results = found->interface.nesting.rebuild(std::move(outputs), arguments);
  return backward;
}

std::vector<Datum> Executor::run_derivative(const Lookup& lookup, Device& device, Report* report,
                                            Found& found) const {
  if (auto outputs = run_whole(lookup, OutermostCall(graph(), lookup.arguments, device, report).call, found))
    return std::move(*outputs);
  fail_at(found->stop().location,
          "cannot differentiate this call: it writes to one of two arguments that share memory");
}

std::optional<std::vector<Datum>> Executor::run_whole(Lookup lookup, const Call& call, Found& found) const {
  for (std::vector<Datum> with_answers;; lookup.arguments = with_answers) {
    // On the heap, since pieces recurse as deeply as blocks nest.
    const auto memory = std::make_unique<CallMemory>();
    LeafList leaves(memory.get());
    append_leaves(lookup.arguments, leaves);
    const size_t own_leaves = leaves.size();
    if (lookup.cotangents) append_leaves(*lookup.cotangents, leaves);
    lookup.leaves = leaves;
    if (call.facts) lookup.facts = call.facts->of(leaves);
    found = find(lookup, call, *memory);
    if (!can_run(*found, leaves, *memory)) return std::nullopt;

    const Interface& interface = found->interface;
    std::vector<Datum> outputs;
    if (interface.nesting.changes_arguments())
      interface.nesting.require_distinct({lookup.arguments.begin(), lookup.arguments.end()});
    run_plan(*found, interface.is_question ? lookup.leaves.first(own_leaves) : lookup.leaves, outputs, call,
             *memory);
    if (call.facts && !interface.is_question) call.facts->update(interface, leaves, lookup.facts, outputs);
    if (!interface.is_question) return outputs;
    if (with_answers.empty()) with_answers.assign(lookup.arguments.begin(), lookup.arguments.end());
    with_answers.emplace_back(value_of(outputs[0]));
  }
}

std::vector<Datum> Executor::call(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  return run(arguments, OutermostCall(graph(), arguments, device, report).call);
}

void Executor::call_flat(std::span<const Datum> arguments, std::vector<Datum>& results, Device& device,
                         Report* report) const {
  auto [memory, leaves, call] = OutermostCall(graph(), arguments, device, report);
  const auto found = changes_list_ ? nullptr : find({arguments, leaves}, call, memory);
  results.clear();
  if (found && can_run_flat(*found, leaves, memory))
    run_plan(*found, leaves, results, call, memory);
  else
    results = flatten(run({arguments.begin(), arguments.end()}, call));
}

void Executor::call_into(std::span<const Datum> arguments, std::span<const Datum> outputs, Device& device,
                         Report* report) const {
  OutermostCall outermost(graph(), arguments, device, report);
  LeafList leaves(&outermost.memory);
  std::vector<Datum> none;
  if (const auto found = find_into(arguments, outputs, outermost.call, leaves, outermost.memory))
    run_plan(*found, leaves, none, outermost.call, outermost.memory);
  else
    copy_results(flatten(run({arguments.begin(), arguments.end()}, outermost.call)), outputs, device, report);
}

bool Executor::compile(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  auto [memory, leaves, call] = OutermostCall(graph(), arguments, device, report);
  if (changes_list_) return false;
  const Found found = find({arguments, leaves}, call, memory);
  return !found->interface.is_question && can_run(*found, leaves, memory);
}

bool Executor::compile_into(const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                            Device& device) const {
  OutermostCall outermost(graph(), arguments, device, nullptr);
  LeafList leaves(&outermost.memory);
  if (find_into(arguments, outputs, outermost.call, leaves, outermost.memory)) return true;
  compile(arguments, device);
  return false;
}

Executor::Found Executor::find_into(std::span<const Datum> arguments, std::span<const Datum> outputs,
                                    const Call& call, LeafList& leaves, CallMemory& memory) const {
  check_outputs(outputs, call.device);
  if (changes_list_) return nullptr;
  leaves.reserve(call.leaves.size() + outputs.size());
  leaves.assign(call.leaves.begin(), call.leaves.end());
  const Destinations destinations(outputs, leaves);
  Found found = find({arguments, leaves, nullptr, nullptr, &destinations}, call, memory);
  if (!can_run_flat(*found, leaves, memory)) return nullptr;
  return found;
}

Executor::Found Executor::find(const Lookup& lookup, const Call& call, CallMemory& memory) const {
  std::pmr::string key(&memory);
  key.reserve(64 * (lookup.leaves.size() + 1));
  const auto device = reinterpret_cast<uintptr_t>(&call.device);
  key.append(reinterpret_cast<const char*>(&device), sizeof device);
  describe(lookup.arguments, key);
  key += lookup.facts;
  if (const DerivativeRequest* derivative = lookup.derivative) {
    key += {'\xFF', static_cast<char>(derivative->form)};
    if (lookup.cotangents) describe(*lookup.cotangents, key);
    key += '\xFF';
    append_ints(key, derivative->wrt);
  } else if (const Destinations* destinations = lookup.destinations) {
    key += '\xFE';
    describe(destinations->outputs, key);
    key += '\xFE';
    append_ints(key, destinations->positions);
  }
  if (auto found = cache_.find(key, lookup.leaves)) return found;

  const std::scoped_lock lock(planning_);
  if (auto found = cache_.find(key, lookup.leaves)) return found;
  if (call.device.recording())
    fail(
        "only a warm call can be captured in a CUDA graph. Make the same call on the same stream once before "
        "the capture begins");
  const auto start = Clock::now();
  Found found = cache_.add(key, build(lookup, call));
  ++cache_counters().plans;
  if (call.report) {
    ++call.report->plans;
    call.report->compile_ms += milliseconds_since(start);
  }
  return found;
}

Executable Executor::build(const Lookup& lookup, const Call& call) const {
  Signature signature{{lookup.arguments.begin(), lookup.arguments.end()}};
  if (lookup.cotangents) signature.cotangents = *lookup.cotangents;
  Request wanted = request();
  Execution execution = execution_;
  if (call.facts) execution.facts = lookup.facts;
  wanted.execution = &execution;
  wanted.derivative = lookup.derivative;
  wanted.destinations = lookup.destinations;
  const auto start = Clock::now();
  Program program;
  try {
    program = detail::compile(*graph_, signature, wanted, call.device.machine());
  } catch (const NeedsExecutor& stop) {
    if (single_op_ || !stop.node) throw;
    Executable apart{.host_node = stop.node, .step = step_at(stop.message(), stop.location())};
    for (const int position : stop.values_read)
      apart.interface.assumptions.inputs.push_back(
          {.input = position, .value = value_of(*lookup.leaves[position])});
    return apart;
  }
  if (call.report) call.report->plan_ms += milliseconds_since(start);
  if (call.report && call.report->on_compile) call.report->on_compile(*graph_, signature, wanted);

  Executable made{std::move(program.interface)};
  for (Phase& phase : program.phases)
    made.plans.push_back(std::make_shared<Plan>(std::move(phase.graph), phase.layout, call.device, options_));
  return made;
}

const Split& Executor::split_at(const Node& node, const std::string& step) const {
  const std::scoped_lock lock(planning_);
  std::unique_ptr<Split>& split = splits_[&node];
  if (split) return *split;
  if (std::ranges::any_of(graph_->nodes(), is_derivative))
    fail_at(node.location, "cannot differentiate this function: {}",
            step.empty() ? "it writes to one of two tensors that share memory" : step);
  const Execution later{
      step.empty() ? step_at(node.kind + " writes where arguments share memory", node.location) : step};
  split = std::make_unique<Split>(*graph_, node, options_, execution_, later);
  return *split;
}

}  // namespace braze::detail
