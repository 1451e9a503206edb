// A derivative traces its function on its own, lowers and differentiates that graph, and copies the
// primitives into the trace that called it. So derivatives compose, and a printed one is an ordinary graph.

#include <braze/autodiff.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "api/trace/trace.h"
#include "api/trace/traced.h"
#include "autodiff/forward.h"
#include "autodiff/reverse.h"
#include "ir/base/locks.h"
#include "ir/ops/builder/structure.h"
#include "runtime/compile/lowering.h"
#include "runtime/compile/pipeline.h"

namespace braze::detail::api {
namespace {

/// An argument, by position, or a tensor of a module's state.
struct Target {
  int position = -1;
  std::string name;

  bool operator==(const Target&) const = default;
};

Target resolve_input(const Callable& base, const Input& input, const Location& location) {
  const std::vector<std::string>& names = base.inputs;
  if (input.name.empty()) {
    if (input.position < 0 || input.position >= std::ssize(names))
      fail_at(location, "cannot differentiate with respect to argument {} of a function that takes {}",
              input.position, names.size());
    return {input.position, names[input.position]};
  }
  if (const auto found = std::ranges::find(names, input.name); found != names.end())
    return {static_cast<int>(found - names.begin()), input.name};
  if (!base.member(input.name))
    fail_at(location, "{} is neither a parameter nor one of the inputs ({})", input.name,
            fmt::join(names, ", "));
  return {-1, input.name};
}

std::string describe(const Datum& datum) {
  return datum.is_tensor() ? to_string(datum.tensor()->type()) : to_string(datum.type());
}

/// A function's graph with its derivatives as further outputs, ready for the outer trace.
struct Differentiated {
  std::unique_ptr<detail::Graph> graph;  ///< Null in a repetition, which only needs the types of the outputs.
  std::vector<Expr> arguments;
  std::vector<int> values_read, exclusive;
  Datum result, derivative;  ///< How the outputs are nested.
};

class Derived final : public Traced {
 public:
  Derived(Derivative mode, std::shared_ptr<const Callable> base, const std::vector<Input>& wrt, Place place)
      : Traced(place), mode_(mode), base_(std::move(base)), place_(place) {
    if (wrt.empty()) fail_at(location, "there is nothing to differentiate with respect to");
    inputs = base_->inputs;
    options = base_->options;
    Digest digest = Digest::of(base_->identity, static_cast<int>(mode));
    int required = 0;
    for (const Input& input : wrt) {
      const Target target = resolve_input(*base_, input, location);
      if (std::ranges::count(targets_, target) > 0) fail_at(location, "{} is named twice", target.name);
      targets_.push_back(target);
      digest.add(target.name);
      if (mode == Derivative::jvp) inputs.push_back("tangent_" + target.name);
      if (mode == Derivative::grad) outputs.push_back("grad_" + target.name);
      required = std::max(required, target.position + 1);
    }
    identity = digest.value();
    if (mode == Derivative::vjp) inputs.emplace_back("cotangent");
    if (inputs.size() == base_->inputs.size())
      optional_inputs = std::min(base_->optional_inputs, inputs.size() - required);
  }

  std::optional<Datum> member(const std::string& name) const override { return base_->member(name); }
  std::optional<Value> default_for(size_t position) const override {
    return position < base_->inputs.size() ? base_->default_for(position) : std::nullopt;
  }

  Expr trace(const std::vector<Expr>& arguments) const override {
    const Differentiated made = differentiate(arguments);
    Trace& outer = Trace::current(place_);
    std::vector<Expr> leaves;
    if (made.graph) {
      outer.require_apart(made.arguments, made.exclusive);
      leaves = outer.splice(*made.graph, made.arguments, made.values_read);
    } else {
      for (const Datum& leaf : flatten({made.result, made.derivative}))
        leaves.push_back(outer.input_like({leaf}));
    }
    auto next = leaves.cbegin();
    const Expr result = outer.nest_like(made.result, next),
               derivative = outer.nest_like(made.derivative, next);
    return mode_ == Derivative::grad ? derivative : outer.sequence({result, derivative}, true);
  }

 private:
  Differentiated differentiate(const std::vector<Expr>& arguments) const {
    Trace inner(place_);
    const auto extra = arguments.begin() + std::min(std::ssize(arguments), std::ssize(base_->inputs));
    std::vector<Expr> primals(arguments.begin(), extra), varied;
    for (const Target& target : targets_) {
      varied.push_back(target.position < 0
                           ? inner.capture(*base_->member(target.name), target.name)
                           : primals[target.position] = inner.rebind(primals[target.position]));
      for (const Datum& leaf : flatten({inner.example(varied.back())}))
        if (!is_floating_tensor(leaf))
          fail_at(location, "{} is {}, and only floating tensors have gradients", target.name,
                  describe(leaf));
    }
    const Expr wrt = varied.size() == 1 ? varied[0] : inner.sequence(varied, true);
    const Expr result = base_->trace(primals);
    Trace::current(place_);

    Differentiated made{.result = inner.example(result)};
    made.derivative = mode_ == Derivative::jvp ? made.result : inner.example(wrt);
    std::vector<int> sources, seeds;
    for (const Expr leaf : inner.leaves(wrt)) sources.push_back(inner.position(leaf));
    if (mode_ == Derivative::vjp)
      seeds = seed_positions(inner, *extra, made.result, "cotangent");
    else if (mode_ == Derivative::jvp)
      seeds = seed_positions(inner, inner.sequence({extra, arguments.end()}, true), inner.example(wrt),
                             "tangent");
    else
      check_loss(made.result);
    if (inner.is_repetition()) return made;
    inner.finish(result);

    const ForkDelay delay;
    Lowering lowering(inner.graph(), inner.examples(), Purpose::differentiate);
    add_derivatives(lowering, sources, seeds);
    lowering.make_standalone(options);

    made.arguments = inner.sources();
    made.values_read = lowering.specialised().values_read;
    for (size_t i = 0; i < made.arguments.size(); ++i)
      if (inner.reliance().patterns()[i].value) made.values_read.push_back(static_cast<int>(i));
    made.exclusive = lowering.written();
    for (const int position : lowering.specialised().guarded_disjoint) made.exclusive.push_back(position);
    made.graph = lowering.release();
    return made;
  }

  void check_loss(const Datum& result) const {
    const bool has_others = mode_ == Derivative::value_and_grad && result.kind() == Kind::tuple;
    const Datum& loss = has_others && !result.items().empty() ? result.items()[0] : result;
    if (!is_floating_tensor(loss) || loss.tensor()->type().numel() != 1)
      fail_at(location,
              "a gradient needs a result of one floating element, but this is {}; sum it, or use vjp",
              describe(loss));
  }

  /// The input that holds each leaf of `given`, which is shaped like `like`; -1 for zeros.
  std::vector<int> seed_positions(Trace& inner, Expr given, const Datum& like, std::string_view what) const {
    const std::vector<Expr> leaves = inner.leaves(given);
    const std::vector<Datum> wanted = flatten({like});
    if (leaves.size() != wanted.size())
      fail_at(location, "expected {} {}{}, but got {}", wanted.size(), what, wanted.size() == 1 ? "" : "s",
              leaves.size());
    std::vector<int> positions;
    for (size_t i = 0; i < leaves.size(); ++i) {
      const Datum seed = inner.example(leaves[i]);
      const bool counts = !seed.is_none() && is_floating_tensor(wanted[i]);
      if (counts && (!seed.is_tensor() || seed.tensor()->type().sizes != wanted[i].tensor()->type().sizes))
        fail_at(location, "{} {} is {}, but stands for {}", what, i, describe(seed), describe(wanted[i]));
      positions.push_back(counts ? inner.position(leaves[i]) : -1);
    }
    return positions;
  }

  void add_derivatives(Lowering& lowering, const std::vector<int>& sources,
                       const std::vector<int>& seeds) const {
    Builder& builder = lowering.builder();
    builder.location = location;
    const std::vector<detail::Expr> results = lowering.results();
    std::vector<detail::Expr> given;
    for (const int position : seeds)
      given.push_back(position < 0 ? detail::Expr() : builder.wrap(lowering.graph().input(position)));
    if (mode_ == Derivative::jvp) {
      const std::vector<detail::Expr> found = tangents(builder, results, lowering.inputs(sources), given);
      for (size_t i = 0; i < found.size(); ++i)
        lowering.add_output(results[i].is_tensor() ? found[i] : builder.none(), results[i]);
      return;
    }
    if (mode_ != Derivative::vjp) {
      given.resize(results.size());
      given[0] = full(builder, results[0].sizes(), 1, results[0].dtype());
    }
    lowering.add_gradients(sources, given);
  }

  Derivative mode_;
  std::shared_ptr<const Callable> base_;
  Place place_;
  std::vector<Target> targets_;
};

}  // namespace

Function derive(Derivative derivative, const Function& function, const std::vector<Input>& wrt, Place place) {
  return Access::function(std::make_shared<Derived>(derivative, Access::inner(function), wrt, place));
}

}  // namespace braze::detail::api
