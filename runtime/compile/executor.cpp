#include "runtime/compile/executor.h"

#include <algorithm>
#include <chrono>

#include "fuser/lower/host_steps.h"
#include "ir/ops/inner_gradients.h"
#include "ir/ops/verifier.h"
#include "runtime/compile/destinations.h"
#include "runtime/compile/lowering.h"
#include "runtime/compile/split.h"

namespace braze::detail {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::vector<std::pair<int, Scalar>> values_at(const std::vector<int>& positions, Leaves leaves) {
  std::vector<std::pair<int, Scalar>> values;
  for (const int position : positions) values.emplace_back(position, value_of(*leaves[position]));
  return values;
}

/// The executor's pieces write through views of the caller's arguments.
void note_write(const Tensor& written, const Call& call) {
  for (size_t i = 0; i < call.leaves.size(); ++i) {
    if (!call.leaves[i]->is_tensor()) continue;
    const Tensor argument(*call.leaves[i]);
    if (argument.numel() == 0 ? argument.storage() == written.storage() : argument.may_overlap(written))
      call.report->written[i] = true;
  }
}

void run_plan(const Route& route, Leaves leaves, std::vector<Datum>& outputs, const Call& call,
              CallMemory& memory) {
  for (const int position : route.written) {
    const Storage& storage = Tensor::storage_of(*leaves[position]);
    if (storage.is_read_only())
      fail_at(route.stop ? route.stop->location : Location(), "cannot write to {}, whose memory is read-only",
              to_string(Tensor::type_of(*leaves[position])));
    if (storage.seal() != 0) storage.set_sealed(false);
  }
  route.plan->run(leaves, outputs, memory);
  if (Report* report = call.report) {
    report->kernels += route.plan->kernels();
    report->library_calls += route.plan->library_calls();
    report->scratch_bytes = std::max(report->scratch_bytes, route.plan->scratch_bytes());
    // What a plan writes overlaps none of its other arguments, so with the caller's own there is no search.
    const bool are_own = std::ranges::mismatch(call.leaves, leaves).in1 == call.leaves.end();
    for (const int position : route.written) {
      if (are_own && position < std::ssize(call.leaves))
        report->written[position] = true;
      else
        note_write(Tensor(*leaves[position]), call);
    }
  }
}

bool can_run(const Route& route, Leaves leaves, CallMemory& memory) {
  return route.plan && !any_overlap(leaves, route.exclusive, memory);
}

/// Whether the plan's outputs are all that there is to a call.
bool can_run_flat(const Route& route, Leaves leaves, CallMemory& memory) {
  return !route.is_question && !route.nesting.changes_arguments() && can_run(route, leaves, memory);
}

std::string step_at(const std::string& what, const Location& location) {
  return location.source ? fmt::format("{}, at {}:{}", what, location.source->name, location.line) : what;
}

bool marks_trained_member(const Node& node) {
  const Node* flag =
      node.kind == kinds::saved_requires_grad && node.inputs().size() == 2 ? node.input(1)->node() : nullptr;
  const Scalar* value = flag ? flag->attribute<Scalar>("value") : nullptr;
  return value && value->to_bool();
}

/// A call that keeps its own copy of the leaves, since a step of the host may change the lists they are in.
struct SteadyCall {
  explicit SteadyCall(const Call& given) : call{given.device, given.report} {
    for (const Datum* leaf : given.leaves) data.push_back(*leaf);
    for (const Datum& leaf : data) leaves.push_back(&leaf);
    call.leaves = leaves;
    call.has_steady_leaves = true;
  }

  std::vector<Datum> data;
  std::vector<const Datum*> leaves;
  Call call;
};

template <class Ints>
void append_ints(std::pmr::string& key, const Ints& values) {
  key.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int));
}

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
  // What follows a split is a graph of its own, which may be split again: a loop, so as not to recurse.
  std::vector<Datum> rest;
  for (const Executor* piece = this;;) {
    const std::vector<Datum>& given = piece == this ? arguments : rest;
    std::shared_ptr<const Route> route;
    if (!piece->changes_list_) {
      ResultsAndGradients outcome;
      route = piece->run_whole(given, nullptr, steady ? steady->call : given_call, outcome);
      if (!route) return std::move(outcome.results);
    }
    if (!steady && given_call.report && !given_call.has_steady_leaves) steady.emplace(given_call);
    const Split& split = route ? piece->split_at(*route->stop, route->step)
                               : piece->split_at(*piece->changes_list_, "a change to a list");
    rest = split.run_through_node(given, steady ? steady->call : given_call);
    piece = &split.rest();
  }
}

ResultsAndGradients Executor::call_with_gradients(const std::vector<Datum>& arguments,
                                                  const std::vector<int>& wrt,
                                                  const std::vector<Datum>& cotangents, Device& device,
                                                  Report* report) const {
  const OutermostCall outermost(graph(), arguments, device, report);
  check_devices(cotangents, "cotangent", device);
  const Gradients gradients{wrt, cotangents};
  ResultsAndGradients outcome;
  if (const std::shared_ptr<const Route> route = run_whole(arguments, &gradients, outermost.call, outcome))
    fail_at(route->stop->location,
            "cannot differentiate {} here: it relies on arguments that share memory being apart",
            route->stop->kind);
  return outcome;
}

std::shared_ptr<const Route> Executor::run_whole(const std::vector<Datum>& arguments,
                                                 const Gradients* gradients, const Call& call,
                                                 ResultsAndGradients& outcome) const {
  std::vector<Datum> with_answers;
  for (const std::vector<Datum>* given = &arguments;; given = &with_answers) {
    // On the heap, since pieces recurse as deeply as blocks nest.
    const auto memory = std::make_unique<CallMemory>();
    LeafList leaves(memory.get());
    append_leaves(*given, leaves);
    const size_t own_leaves = leaves.size();
    if (gradients) append_leaves(gradients->cotangents, leaves);
    std::shared_ptr<const Route> route = route_for({*given, leaves, gradients}, call, *memory);
    if (!can_run(*route, leaves, *memory)) return route;

    std::vector<Datum> outputs;
    if (route->is_question) {
      run_plan(*route, Leaves(leaves).first(own_leaves), outputs, call, *memory);
      if (with_answers.empty()) with_answers = arguments;
      with_answers.emplace_back(value_of(outputs[0]));
      continue;
    }
    if (route->nesting.changes_arguments()) route->nesting.require_distinct(arguments);
    run_plan(*route, leaves, outputs, call, *memory);
    if (gradients) outcome.gradients.assign(outputs.end() - std::ssize(gradients->wrt), outputs.end());
    outcome.results = route->nesting.rebuild(std::move(outputs), arguments);
    return nullptr;
  }
}

std::vector<Datum> Executor::call(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  return run(arguments, OutermostCall(graph(), arguments, device, report).call);
}

void Executor::call_flat(std::span<const Datum> arguments, std::vector<Datum>& results, Device& device,
                         Report* report) const {
  auto [memory, leaves, call] = OutermostCall(graph(), arguments, device, report);
  const auto route = changes_list_ ? nullptr : route_for({arguments, leaves}, call, memory);
  results.clear();
  if (route && can_run_flat(*route, leaves, memory))
    run_plan(*route, leaves, results, call, memory);
  else
    results = flatten(run({arguments.begin(), arguments.end()}, call));
}

void Executor::call_into(std::span<const Datum> arguments, std::span<const Datum> outputs, Device& device,
                         Report* report) const {
  OutermostCall outermost(graph(), arguments, device, report);
  LeafList leaves(&outermost.memory);
  std::vector<Datum> none;
  if (const auto route = route_into(arguments, outputs, outermost.call, leaves, outermost.memory))
    run_plan(*route, leaves, none, outermost.call, outermost.memory);
  else
    copy_results(flatten(run({arguments.begin(), arguments.end()}, outermost.call)), outputs, device, report);
}

bool Executor::compile(const std::vector<Datum>& arguments, Device& device, Report* report) const {
  auto [memory, leaves, call] = OutermostCall(graph(), arguments, device, report);
  if (changes_list_) return false;
  const std::shared_ptr<const Route> route = route_for({arguments, leaves}, call, memory);
  return !route->is_question && can_run(*route, leaves, memory);
}

bool Executor::compile_into(const std::vector<Datum>& arguments, std::span<const Datum> outputs,
                            Device& device) const {
  OutermostCall outermost(graph(), arguments, device, nullptr);
  LeafList leaves(&outermost.memory);
  if (route_into(arguments, outputs, outermost.call, leaves, outermost.memory)) return true;
  compile(arguments, device);
  return false;
}

std::shared_ptr<const Route> Executor::route_into(std::span<const Datum> arguments,
                                                  std::span<const Datum> outputs, const Call& call,
                                                  LeafList& leaves, CallMemory& memory) const {
  check_outputs(outputs, call.device);
  if (changes_list_) return nullptr;
  leaves.reserve(call.leaves.size() + outputs.size());
  leaves.assign(call.leaves.begin(), call.leaves.end());
  const Destinations destinations(outputs, leaves);
  std::shared_ptr<const Route> route = route_for({arguments, leaves, nullptr, &destinations}, call, memory);
  if (!can_run_flat(*route, leaves, memory)) return nullptr;
  return route;
}

std::shared_ptr<const Route> Executor::route_for(const Request& request, const Call& call,
                                                 CallMemory& memory) const {
  std::pmr::string key(&memory);
  key.reserve(64 * (request.leaves.size() + 1));
  const auto device = reinterpret_cast<uintptr_t>(&call.device);
  key.append(reinterpret_cast<const char*>(&device), sizeof device);
  describe(request.arguments, key);
  if (const Gradients* gradients = request.gradients) {
    key += '\xFF';
    describe(gradients->cotangents, key);
    key += '\xFF';
    append_ints(key, gradients->wrt);
  } else if (const Destinations* destinations = request.destinations) {
    key += '\xFE';
    describe(destinations->outputs, key);
    key += '\xFE';
    append_ints(key, destinations->positions);
  }
  if (auto route = cache_.find(key, request.leaves)) return route;

  const std::scoped_lock lock(planning_);
  if (auto route = cache_.find(key, request.leaves)) return route;
  if (call.device.recording())
    fail(
        "only a warm call can be captured in a CUDA graph. Make the same call on the same stream once before "
        "the capture begins");
  const auto start = Clock::now();
  auto route = std::make_shared<const Route>(make_route(request, call));
  cache_.add(key, route);
  ++cache_counters().plans;
  if (call.report) {
    ++call.report->plans_made;
    call.report->compile_ms += milliseconds_since(start);
  }
  return route;
}

Route Executor::make_route(const Request& request, const Call& call) const {
  const std::vector<Datum> arguments(request.arguments.begin(), request.arguments.end());
  const Leaves leaves = request.leaves;
  const Gradients* gradients = request.gradients;
  const auto start = Clock::now();
  std::optional<Lowering> lowering;
  try {
    lowering.emplace(*graph_, arguments, gradients ? Purpose::differentiate : Purpose::run, &execution_);
  } catch (const NeedsExecutor& stop) {
    if (single_op_ || !stop.node) throw;
    return {.values = values_at(stop.values_read, leaves),
            .stop = stop.node,
            .step = step_at(stop.message(), stop.location())};
  }
  const Specialised& specialised = lowering->specialised();
  const bool is_question = specialised.question.has_value();
  if (call.report && call.report->on_plan) call.report->on_plan(*graph_, arguments);
  if (gradients && !is_question) lowering->add_gradients(gradients->wrt, gradients->cotangents);
  std::optional<Delivery> delivery;
  if (request.destinations && (is_question || specialised.nesting.changes_arguments() ||
                               !delivery.emplace(*lowering, *request.destinations).is_possible()))
    return {.values = values_at(specialised.values_read, leaves)};
  lowering->simplify(options_);

  std::vector<int> alignments;
  for (const Datum* leaf : leaves.first(lowering->graph().input_count()))
    alignments.push_back(alignment_of(*leaf));
  Layout layout = lay_out(lowering->graph(), lowering->fuse(options_, call.device.machine(), single_op_),
                          alignments, call.device.machine().with_float_atomics(options_.float_atomics));

  Route route{.values = values_at(specialised.values_read, leaves),
              .nesting = specialised.nesting,
              .written = lowering->written(),
              .exclusive = specialised.guarded_disjoint,
              .stop = specialised.first_write,
              .is_question = is_question};
  if (delivery) {
    delivery->redirect(layout);
    route.written.insert(route.written.end(), delivery->written().begin(), delivery->written().end());
  }
  if (!single_op_) route.exclusive.insert(route.exclusive.end(), route.written.begin(), route.written.end());
  if (is_question) route.written.clear();
  if (call.report) call.report->plan_ms += milliseconds_since(start);
  route.plan = std::make_shared<Plan>(lowering->release(), layout, call.device, options_);
  return route;
}

const Split& Executor::split_at(const Node& node, const std::string& step) const {
  const std::scoped_lock lock(planning_);
  std::unique_ptr<Split>& split = splits_[&node];
  if (split) return *split;
  Execution later = execution_;
  if (!later.cut.empty() || tracks_gradients(*graph_))
    later.cut =
        step.empty() ? step_at(node.kind + " writes where arguments share memory", node.location) : step;
  else
    later.inputs_require_gradients |= std::ranges::any_of(graph_->nodes(), marks_trained_member);
  split = std::make_unique<Split>(*graph_, node, options_, execution_, later);
  return *split;
}

}  // namespace braze::detail
