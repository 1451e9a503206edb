#include "api/trace/history.h"

#include <algorithm>
#include <atomic>
#include <new>

namespace braze::detail::api {
namespace {

/// Each costs a new trace one more run of the lambda.
constexpr size_t most_latest_runs = 4;
/// Each takes a few dozen bytes.
constexpr size_t most_digests = 1 << 16;

[[noreturn]] void refuse_change(Place place) {
  fail_at(
      location_at(place),
      "this function no longer does what it did when it was first traced, so something that it captures or "
      "reads has changed. Pass what changes as an argument, write it into a captured Tensor, or make a new "
      "function");
}

/// Runs may part only after a step that is answered differently, as when a model that they call has changed.
void compare_steps(std::span<const Step> before, std::span<const Step> now) {
  const auto is_same = [](const Step& a, const Step& b) {
    return a.action == b.action && a.answer == b.answer;
  };
  const auto [old_step, new_step] = std::ranges::mismatch(before, now, is_same);
  if (old_step == before.end() && new_step == now.end()) return;
  if (old_step == before.end() || new_step == now.end())
    refuse_change(now.empty() ? Place() : now.back().place);
  if (old_step->action != new_step->action) refuse_change(new_step->place);
}

}  // namespace

struct History::Run {
  std::vector<Sample> arguments;
  DefaultDType default_dtype;
  std::vector<Step> steps;
  uint64_t answers = 0;
  /// The last outermost trace in which it was made or repeated. Once in each is enough.
  std::atomic<uint64_t> checked_in_trace = 0;
};

History::History(std::shared_ptr<Body> body)
    : body_(std::move(body)), made_in_trace_(Trace::outermost_id()) {}

Expr History::run(const std::vector<Expr>& arguments) {
  Trace& trace = Trace::current();
  const size_t first = trace.log().steps().size();
  const Expr result = run_logged(arguments);
  const std::span steps = std::span(trace.log().steps()).subspan(first);
  // A body that captures an Expr only has a meaning as a part of the function which that belongs to.
  const bool captures_expr =
      std::ranges::any_of(steps, [&](const Step& step) { return step.earliest <= first; });
  if (!captures_expr && !trace.is_repetition()) check(steps, arguments);
  return result;
}

Expr History::run_logged(const std::vector<Expr>& arguments) const {
  Trace& trace = Trace::current();
  const Place place = trace.place();
  StepLog& log = trace.log();
  const StepLog::Scope callers_code(log, true);
  std::vector<Expr> parameters;
  parameters.reserve(arguments.size());
  for (const Expr argument : arguments)
    parameters.push_back(log.make(Digest::of("parameter"), {}, place, [&] { return argument; }));
  const Expr result = (*body_)(parameters);
  return log.make(Digest::of("return"), {&result, 1}, {}, [&] { return result; });
}

void History::check(std::span<const Step> steps, const std::vector<Expr>& arguments) {
  const uint64_t trace_id = Trace::outermost_id();
  Digest answers, actions;
  for (const Step& step : steps) {
    answers.add(step.answer);
    actions.add(step.action);
  }

  std::vector<std::shared_ptr<Run>> earlier_runs;
  bool contradicts = false;
  {
    const std::scoped_lock lock(mutex_);
    const auto known = actions_by_answers_.find(answers.value());
    contradicts = known != actions_by_answers_.end();
    // In the trace that made it, a lambda is part of that function's code, and may follow its variables.
    if (contradicts && (known->second == actions || made_in_trace_ == trace_id)) return;
    earlier_runs = first_runs_;
    earlier_runs.insert(earlier_runs.end(), latest_runs_.begin(), latest_runs_.end());
  }
  for (const std::shared_ptr<Run>& earlier : earlier_runs) {
    if (earlier->answers == answers.value()) compare_steps(earlier->steps, steps);
    if (earlier->checked_in_trace == trace_id) continue;
    repeat(*earlier);
    earlier->checked_in_trace = trace_id;
  }
  if (contradicts) refuse_change(steps.front().place);

  const Trace& trace = Trace::current();
  auto run = std::make_shared<Run>();
  for (const Expr argument : arguments) run->arguments.push_back(trace.sample(argument));
  run->default_dtype = trace.default_dtype();
  run->steps.assign(steps.begin(), steps.end());
  run->answers = answers.value();
  run->checked_in_trace = trace_id;
  const std::scoped_lock lock(mutex_);
  if (actions_by_answers_.size() < most_digests) actions_by_answers_.emplace(answers.value(), actions);
  keep(std::move(run));
}

void History::repeat(const Run& earlier) const {
  Trace trace(earlier.steps.front().place, Trace::Role::repetition);
  const DefaultDTypeScope as_before(earlier.default_dtype);
  std::vector<Expr> arguments;
  arguments.reserve(earlier.arguments.size());
  for (const Sample& sample : earlier.arguments) arguments.push_back(trace.input_like(sample));
  try {
    run_logged(arguments);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {  // The steps up to it tell whether the body is to blame.
  }
  compare_steps(earlier.steps, trace.log().steps());
}

void History::keep(std::shared_ptr<Run> run) {
  bool reaches_new_line = first_runs_.empty();
  for (const Step& step : run->steps)
    reaches_new_line |= lines_reached_.emplace(step.place.file, step.place.line).second;
  (reaches_new_line ? first_runs_ : latest_runs_).push_back(std::move(run));
  if (latest_runs_.size() > most_latest_runs) latest_runs_.erase(latest_runs_.begin());
}

}  // namespace braze::detail::api
