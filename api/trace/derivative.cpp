// A derivative traces its function in an inner trace, and ends that with one node: see
// ir/graph/derivative_node.h. The outer trace calls the whole as a subgraph.

#include "api/trace/derivative.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/trace/trace.h"
#include "ir/graph/derivative_node.h"
#include "ir/graph/guard.h"

namespace braze::detail::api {
namespace {

std::string describe(const Datum& datum) {
  return datum.is_tensor() ? to_string(datum.tensor()->type()) : to_string(datum.type());
}

class Derived final : public Differentiating {
 public:
  Derived(Derivative mode, const Function& base, const std::vector<Input>& wrt, Place place)
      : Differentiating(base, wrt, place), mode_(mode) {
    Digest digest = Digest::of(base_->identity, static_cast<int>(mode));
    for (const Input& variable : variables_) {
      digest.add(variable.name);
      if (mode == Derivative::jvp) inputs.push_back("tangent_" + variable.name);
      if (mode == Derivative::grad) outputs.push_back("grad_" + variable.name);
    }
    identity = digest.value();
    if (mode == Derivative::vjp) inputs.emplace_back("cotangent");
    if (inputs.size() > base_->inputs.size()) optional_inputs = 0;
  }

  Expr trace(const std::vector<Expr>& arguments) const override {
    Trace inner(place_);
    const auto extra = arguments.begin() + std::min(std::ssize(arguments), std::ssize(base_->inputs));
    // The function may write to its arguments, and a seed may be one of them.
    std::vector<Expr> seeds = inner.leaves(inner.sequence({extra, arguments.end()}, true));
    for (Expr& seed : seeds)
      if (inner.example(seed).is_tensor()) seed = inner.record("aten::clone", {&seed, 1});
    std::vector<Expr> primals(arguments.begin(), extra), varied;
    for (const Input& variable : variables_) {
      const bool is_member = variable.position < 0;
      const Expr given = is_member ? inner.capture(base_->member(variable.name).value(), variable.name)
                                   : primals[variable.position];
      require_floating(variable, inner.sample(given).example);
      varied.push_back(inner.vary(given, /*everywhere=*/is_member));
      if (!is_member) primals[variable.position] = varied.back();
    }
    const Expr wrt = varied.size() == 1 ? varied[0] : inner.sequence(varied, true);
    const Expr result = base_->trace(primals);
    Trace::current(place_);
    require_gradients(inner.graph());

    const bool is_forward = mode_ == Derivative::jvp;
    const Expr derivative = is_forward                 ? add_node(inner, kinds::jvp, result, wrt, seeds)
                            : mode_ == Derivative::vjp ? add_node(inner, kinds::vjp, wrt, result, seeds)
                                                       : gradient_of_loss(inner, result, wrt);
    return inner.call_from_outer(mode_ == Derivative::grad ? derivative
                                                           : inner.sequence({result, derivative}, true));
  }

 private:
  Expr gradient_of_loss(Trace& inner, Expr result, Expr wrt) const {
    const bool has_others =
        mode_ == Derivative::value_and_grad && inner.is_tuple(result) && !inner.items(result).empty();
    const Expr loss = has_others ? inner.items(result)[0] : result;
    const Datum example = inner.example(loss);
    if (!is_floating_tensor(example) || example.tensor()->type().numel() != 1)
      fail_at(location,
              "a gradient needs a result of one floating element, but this is {}; sum it, or use vjp",
              describe(example));
    const Expr one =
        inner.record("aten::new_ones", {{loss, inner.constant(Datum::ints(example.tensor()->type().sizes))}});
    return add_node(inner, kinds::vjp, wrt, loss, {one});
  }

  /// Gives a derivative for each tensor of `wanted`, nested alike. There is a seed for each leaf of `seeded`.
  Expr add_node(Trace& inner, std::string_view kind, Expr wanted, Expr seeded,
                const std::vector<Expr>& seeds) const {
    const std::string_view what = kind == kinds::jvp ? "tangent" : "cotangent";
    const std::vector<Expr> stood_for = inner.leaves(seeded);
    if (seeds.size() != stood_for.size())
      fail_at(location, "expected {} {}{}, but got {}", stood_for.size(), what,
              stood_for.size() == 1 ? "" : "s", seeds.size());
    std::vector<Expr> operands = inner.leaves(wanted), used_seeds;
    std::erase_if(operands, [&](Expr leaf) { return !inner.example(leaf).is_tensor(); });
    const size_t count = operands.size();
    for (size_t i = 0; i < seeds.size(); ++i) {
      const Datum seed = inner.example(seeds[i]), like = inner.example(stood_for[i]);
      const bool counts = is_floating_tensor(like) && !seed.is_none();
      if (counts && !seed.is_tensor())
        fail_at(location, "{} {} is {}, but stands for {}", what, i, describe(seed), describe(like));
      operands.push_back(stood_for[i]);
      used_seeds.push_back(counts ? seeds[i] : Expr());
    }
    operands.insert(operands.end(), used_seeds.begin(), used_seeds.end());

    const std::vector<Expr> found = inner.record_derivative(kind, operands, count);
    auto next = found.cbegin();
    return inner.map_leaves(wanted,
                            [&](Expr leaf) { return inner.example(leaf).is_tensor() ? *next++ : Expr(); });
  }

  Derivative mode_;
};

}  // namespace

Differentiating::Differentiating(const Function& base, const std::vector<Input>& wrt, Place place)
    : Wrapper(base, place) {
  outputs.clear();
  if (wrt.empty()) fail_at(location, "there is nothing to differentiate with respect to");
  for (Input variable : wrt) {
    if (variable.name.empty() && (variable.position < 0 || variable.position >= std::ssize(inputs)))
      fail_at(location, "cannot differentiate with respect to argument {} of a function that takes {}",
              variable.position, inputs.size());
    if (variable.name.empty()) variable.name = inputs[variable.position];
    const auto found = std::ranges::find(inputs, variable.name);
    if (variable.position < 0 && found != inputs.end())
      variable.position = static_cast<int>(found - inputs.begin());
    if (variable.position < 0 && !member(variable.name))
      fail_at(location, "{} is neither a parameter nor one of the inputs ({})", variable.name,
              fmt::join(inputs, ", "));
    if (std::ranges::count(variables_, variable.name, &Input::name) > 0)
      fail_at(location, "{} is named twice", variable.name);
    optional_inputs = std::min<size_t>(optional_inputs, std::ssize(inputs) - variable.position - 1);
    variables_.push_back(std::move(variable));
  }
}

void Differentiating::require_floating(const Input& variable, const Datum& value) const {
  walk({&value, 1}, [&](const Datum& leaf) {
    if (!leaf.is_sequence() && !is_floating_tensor(leaf))
      fail_at(location, "{} is {}, and only floating tensors have gradients", variable.name, describe(leaf));
  });
}

Function derive(Derivative derivative, const Function& function, const std::vector<Input>& wrt, Place place) {
  return Access::function(std::make_shared<Derived>(derivative, function, wrt, place));
}

}  // namespace braze::detail::api
