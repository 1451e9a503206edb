#include <algorithm>

#include "api/trace/derivative.h"
#include "api/trace/trace.h"
#include "runtime/compile/backward_call.h"

namespace braze {
namespace detail::api {

struct PullbackState {
  BackwardCall backward;
  Datum gradients;  ///< How they are nested.
};

/// A function that is traced as one that will be differentiated, with the members to do that by as inputs.
class ForwardPass final : public Differentiating {
 public:
  using Differentiating::Differentiating;

  Expr trace(const std::vector<Expr>& arguments) const override {
    Trace inner(place_);
    for (const Input& variable : variables_)
      if (variable.position < 0) inner.capture(base_->member(variable.name).value(), variable.name);
    return inner.call_from_outer(base_->trace(arguments));
  }

  std::pair<Value, std::shared_ptr<const PullbackState>> call(std::span<const Value> given) const {
    refuse_while_tracing("a call that gives a pullback", "Use vjp there");
    check_count(given.size());
    Arguments arguments{.count = given.size()};
    arguments.data.reserve(given.size());
    arguments.structure.reserve(given.size());
    std::vector<int> starts(given.size() + 1);
    for (size_t i = 0; i < given.size(); ++i) {
      arguments.add(given[i]);
      starts[i + 1] = static_cast<int>(arguments.data.size());
    }
    const std::vector<Datum> nested = arguments.nested();
    const std::shared_ptr<const Binding> binding = bind(arguments);
    const std::vector<Datum>& data = arguments.data;

    std::vector<int> wrt;
    std::vector<Datum> varied;
    wrt.reserve(data.size());
    varied.reserve(variables_.size());
    for (const Input& variable : variables_) {
      const Datum& value = varied.emplace_back(variable.position < 0 ? base_->member(variable.name).value()
                                                                     : nested[variable.position]);
      require_floating(variable, value);
      const auto is_value = [&](const Datum& captured) { return captured.tensor() == value.tensor(); };
      if (variable.position < 0)
        wrt.push_back(static_cast<int>(std::find_if(data.begin() + starts.back(), data.end(), is_value) -
                                       data.begin()));
      else
        for (int i = starts[variable.position]; i < starts[variable.position + 1]; ++i) wrt.push_back(i);
    }

    std::vector<Datum> results;
    BackwardCall backward = binding->executor->call_forward(data, wrt, results, device_for(data));
    const Datum nesting = unflatten({as_one(std::move(varied))}, std::vector<Datum>(wrt.size()))[0];
    return {to_value(unflatten({binding->results.value()}, results)[0]),
            std::make_shared<PullbackState>(PullbackState{std::move(backward), nesting})};
  }
};

}  // namespace detail::api

Value Pullback::operator()(const Value& cotangent) const {
  detail::api::refuse_while_tracing("a pullback", "Use vjp there");
  if (!state_) detail::fail("this Pullback is empty: it was default-constructed or moved from");
  const std::vector<detail::Datum> gradients =
      state_->backward.run(detail::flatten({detail::api::to_datum(cotangent)}));
  return detail::api::to_value(detail::unflatten({state_->gradients}, gradients)[0]);
}

WithPullback::WithPullback(const Function& function, const std::vector<Input>& wrt, Place place)
    : forward_(std::make_shared<detail::api::ForwardPass>(function, wrt, place)) {}

std::pair<Value, Pullback> WithPullback::call(std::span<const Value> arguments) const {
  if (!forward_) detail::fail("this WithPullback was moved from");
  std::pair<Value, Pullback> made;
  std::tie(made.first, made.second.state_) = forward_->call(arguments);
  return made;
}

}  // namespace braze
