#include "api/trace/traced.h"

#include <unistd.h>

#include <algorithm>

#include "api/trace/history.h"
#include "api/trace/trace.h"
#include "ir/graph/guard.h"
#include "ir/text/scanner.h"
#include "runtime/cache/caches.h"
#include "runtime/compile/write_out.h"

namespace braze::detail::api {
namespace {

/// Recordings are searched one by one, and each has plans of its own.
constexpr int64_t most_recordings = 256;

std::atomic<int64_t> recorded = 0;

void check_names(const std::vector<std::string>& names, const std::vector<std::string>& all,
                 const Location& location) {
  for (const std::string& name : names) {
    const auto is_plain = [](char c) { return is_name_character(c) && c != '.'; };
    if (name.empty() || !std::ranges::all_of(name, is_plain))
      fail_at(location, "the name '{}' is not made of letters, digits and underscores", name);
    if (std::ranges::count(all, name) > 1) fail_at(location, "the name {} is given twice", name);
  }
}

void name_outputs(Trace& trace, Expr result, const std::vector<std::string>& names,
                  const Location& location) {
  const bool is_several = trace.is_sequence(result) && trace.is_tuple(result) && names.size() != 1;
  const std::vector<Expr> results = is_several ? trace.items(result) : std::vector{result};
  if (results.size() != names.size())
    fail_at(location, "{} output names were given, but the function has {} result{}", names.size(),
            results.size(), results.size() == 1 ? "" : "s");
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<Expr> leaves = trace.leaves(results[i]);
    for (size_t n = 0; n < leaves.size(); ++n)
      if (SsaValue* value = trace.value(leaves[n]); value->node())
        value->name = trace.is_sequence(results[i]) ? fmt::format("{}_{}", names[i], n) : names[i];
  }
}

/// Names that `options` leaves out stay as they are.
void apply_options(Callable& callable, const Options& options) {
  const size_t arity = callable.inputs.size();
  if (options.inputs.size() > arity)
    fail_at(callable.location, "{} input names were given, but the function takes {} argument{}",
            options.inputs.size(), arity, arity == 1 ? "" : "s");
  std::ranges::copy(options.inputs, callable.inputs.begin());
  if (!options.outputs.empty()) callable.outputs = options.outputs;
  check_names(options.inputs, callable.inputs, callable.location);
  check_names(options.outputs, callable.outputs, callable.location);
  callable.options = checked_options(options);
  if (options.default_dtype)
    callable.identity = Digest::of(callable.identity, static_cast<int>(*options.default_dtype)).value();
}

class Lambda final : public Traced {
 public:
  Lambda(std::shared_ptr<Body> body, Place place) : Traced(place), history_(std::move(body)) { identity = 0; }

  Expr trace(const std::vector<Expr>& arguments) const override {
    const Trace& trace = Trace::current(place_);
    std::vector<Datum> examples;
    examples.reserve(arguments.size());
    for (const Expr argument : arguments) examples.push_back(trace.sample(argument).example);
    const DefaultDTypeScope scope(trace.default_dtype().inside(options.default_dtype, flatten(examples)));
    return history_.run(arguments);
  }

 private:
  mutable History history_;
};

}  // namespace

struct Traced::Recording : Binding {
  bool admits(const Arguments& arguments) const {
    if (arguments.structure != structure) return false;
    for (size_t i = 0; i < arguments.data.size(); ++i)
      if (arguments.data[i].kind() != matched[i].type.kind || matched[i].broken_by(arguments.data[i]))
        return false;
    return std::ranges::all_of(requirements, [](const auto& holds) { return holds(); });
  }

  std::vector<int64_t> structure;
  std::vector<Assumption> matched;  ///< For each input.
  Assumptions read;
  std::vector<Datum> captured;              ///< For the last inputs.
  std::set<const TensorHandle*> untrained;  ///< Among those captured.
  std::vector<std::function<bool()>> requirements;
};

Traced::Traced(Place place) : place_(place) { location = location_at(place); }

std::shared_ptr<const Binding> Traced::bind(Arguments& arguments) const {
  std::shared_ptr<const Recording> recording = recording_for(arguments);
  arguments.data.insert(arguments.data.end(), recording->captured.begin(), recording->captured.end());
  return recording;
}

GraphState Traced::graph(Arguments& arguments) const {
  const std::shared_ptr<const Recording> recording = recording_for(arguments);
  std::vector<Datum> all = arguments.data;
  all.insert(all.end(), recording->captured.begin(), recording->captured.end());
  std::unique_ptr<detail::Graph> graph =
      copy_graph(*without_derivatives(recording->executor->shared_graph(), all, options));
  std::map<std::string, Datum> weights;
  std::set<std::string> untrained;
  add_guards(*graph, recording->read);
  for (size_t i = arguments.data.size(); i < all.size(); ++i) {
    const std::string name = argument_name(*graph->input(i));
    weights.emplace(name, all[i]);
    if (recording->untrained.contains(all[i].tensor().get())) untrained.insert(name);
  }
  return {std::move(graph), std::move(weights), std::move(untrained)};
}

std::shared_ptr<const Traced::Recording> Traced::find(const Arguments& arguments) const {
  const std::shared_lock lock(mutex_);
  for (auto recording = recordings_.rbegin(); recording != recordings_.rend(); ++recording)
    if ((*recording)->admits(arguments)) return *recording;
  return nullptr;
}

std::shared_ptr<const Traced::Recording> Traced::recording_for(const Arguments& arguments) const {
  if (auto found = find(arguments)) return found;
  const std::shared_ptr<std::mutex> tracing = tracing_mutex();
  const std::scoped_lock one_at_a_time(*tracing);
  if (auto found = find(arguments)) return found;
  std::shared_ptr<const Recording> made = record(arguments);

  // Destroying a recording may run the caller's code, so that waits until the lock is gone.
  std::vector<std::shared_ptr<const Recording>> evicted;
  const int64_t room = std::min(most_recordings, cache_limits().plans) - 1;
  const std::unique_lock lock(mutex_);
  const auto kept = recordings_.end() - std::min(room, std::ssize(recordings_));
  evicted.assign(recordings_.begin(), kept);
  recordings_.erase(recordings_.begin(), kept);
  recordings_.push_back(made);
  return made;
}

std::shared_ptr<const Traced::Recording> Traced::record(const Arguments& arguments) const {
  ++recorded;
  Trace tracer(place_);
  std::vector<Expr> given;
  for (const Datum& argument : arguments.nested())
    given.push_back(tracer.input(argument, inputs[given.size()]));
  const Expr result = trace(given);
  if (!outputs.empty()) name_outputs(tracer, result, outputs, location);
  const Datum example = tracer.example(result);
  tracer.finish(result);

  auto recording = std::make_shared<Recording>();
  recording->executor = std::make_shared<Executor>(tracer.shared_graph(), options);
  recording->results = unflatten({example}, std::vector<Datum>(tracer.graph().outputs().size()))[0];
  recording->structure = arguments.structure;
  recording->matched = tracer.reliance().matched();
  recording->read = tracer.reliance().read();
  recording->captured = tracer.captured();
  recording->untrained = tracer.untrained();
  recording->requirements = tracer.requirements();
  for (size_t i = 0; i < arguments.data.size() && tracer.relies_on_default_dtype(); ++i) {
    if (!is_floating_tensor(arguments.data[i])) continue;
    Type& type = recording->read.inputs[i].type;
    type.has_dtype = true;
    type.tensor.dtype = arguments.data[i].tensor()->type().dtype;
  }
  return recording;
}

std::shared_ptr<std::mutex> Traced::tracing_mutex() const {
  const std::unique_lock lock(mutex_);
  if (tracing_process_ != getpid()) {
    tracing_ = std::make_shared<std::mutex>();
    tracing_process_ = getpid();
  }
  return tracing_;
}

Wrapper::Wrapper(const Function& base, Place place) : Traced(place), base_(Access::inner(base)) {
  inputs = base_->inputs;
  outputs = base_->outputs;
  optional_inputs = base_->optional_inputs;
  options = base_->options;
  identity = base_->identity;
}

Expr Wrapper::trace(const std::vector<Expr>& arguments) const {
  const DefaultDTypeScope scope(options.default_dtype);
  return base_->trace(arguments);
}

int64_t traces_recorded() { return recorded; }

Function make_function(std::shared_ptr<Body> body, size_t arity, const Options& options, Place place) {
  auto lambda = std::make_shared<Lambda>(std::move(body), place);
  for (size_t i = 0; i < arity; ++i) lambda->inputs.push_back(fmt::format("in{}", i));
  apply_options(*lambda, options);
  return Access::function(std::move(lambda));
}

Function enclose(const Function& function, const Options& options, Place place) {
  auto enclosed = std::make_shared<Wrapper>(function, place);
  apply_options(*enclosed, options);
  return Access::function(std::move(enclosed));
}

}  // namespace braze::detail::api
