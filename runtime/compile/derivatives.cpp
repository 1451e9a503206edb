#include <algorithm>

#include "ir/ops/builder/structure.h"
#include "runtime/compile/results.h"

namespace braze::detail {
namespace {

bool has_gradient(const SsaValue* value) {
  return value->type.is_tensor() && is_floating(value->tensor().dtype);
}

std::vector<Expr> inputs_at(Builder& builder, const std::vector<int>& positions) {
  std::vector<Expr> inputs;
  for (const int position : positions) {
    if (position < 0 || position >= builder.graph().input_count())
      fail("there is no argument {} to differentiate with respect to", position);
    SsaValue* input = builder.graph().input(position);
    if (!has_gradient(input))
      fail_at(location_of(*input), "%{} is {}, and only floating tensors have gradients", input->name,
              to_string(input->type));
    inputs.push_back(builder.wrap(input));
  }
  return inputs;
}

std::vector<int> chosen_results(const std::vector<SsaValue*>& results, std::vector<int> of) {
  for (const int position : of) {
    if (position < 0 || position >= results.size() || !has_gradient(results[position]))
      fail("out{} is not a floating tensor that the graph returns", position);
    if (std::ranges::count(of, position) > 1) fail("out{} is named twice", position);
  }
  for (int i = 0, count = of.empty() ? static_cast<int>(results.size()) : 0; i < count; ++i)
    if (has_gradient(results[i])) of.push_back(i);
  return of;
}

Expr seed_input(Expr like, std::string name) {
  return like.builder().input(TensorType::contiguous(like.dtype(), like.sizes()), std::move(name));
}

std::vector<Expr> given_seeds(Builder& builder, const std::vector<Expr>& results,
                              const std::vector<Datum>& cotangents) {
  if (cotangents.size() > results.size())
    fail("got {} cotangents, but the graph has {} results", cotangents.size(), results.size());
  std::vector<Expr> seeds(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Datum given = i < cotangents.size() ? cotangents[i] : Datum();
    const Expr input =
        i < cotangents.size() ? builder.input(given.type(), fmt::format("grad_out{}", i)) : Expr();
    if (!has_gradient(results[i].value()) || given.is_number()) continue;
    if (!given.is_none() && given.tensor()->type().sizes != results[i].sizes())
      fail("the cotangent for result {} is {}, but that result is {}", i, to_string(input.type()),
           to_string(results[i].type()));
    seeds[i] = given.is_none() ? full(builder, results[i].sizes(), 1, results[i].dtype()) : input;
  }
  return seeds;
}

}  // namespace

void expand_own_derivatives(Functional& pure, const Graph& specialised) {
  // Expanding replaces values, so those that `pure` lists go through it as outputs.
  Graph& graph = *pure.graph;
  std::vector<SsaValue**> listed;
  for (SsaValue*& value : pure.values) listed.push_back(&value);
  for (auto& [view, value] : pure.reattached) listed.insert(listed.end(), {&view, &value});
  for (SsaValue** value : listed) graph.add_output(*value);
  expand_derivatives(graph, specialised);
  const std::vector<SsaValue*> replaced = graph.take_outputs(graph.outputs().size() - listed.size());
  for (size_t i = 0; i < listed.size(); ++i) *listed[i] = replaced[i];
}

std::vector<Type> add_derivative(Functional& pure, const DerivativeRequest& request,
                                 const std::optional<std::vector<Datum>>& cotangents) {
  if (request.form == DerivativeRequest::Form::alone) forget_results(pure);
  Builder builder(*pure.graph);
  builder.insert_before(pure.epilogue);
  const std::vector<Expr> wrt = inputs_at(builder, request.wrt);
  const std::vector<int> of = chosen_results(pure.values, request.of);
  std::vector<Expr> results, seeds;
  if (request.mode == Mode::forward) {
    for (const int position : of) results.push_back(builder.wrap(pure.values[position]));
    for (const Expr input : wrt)
      seeds.push_back(seed_input(input, "tangent_" + argument_name(*input.value())));
  } else {
    for (SsaValue* value : pure.values) results.push_back(builder.wrap(value));
    seeds = cotangents ? given_seeds(builder, results, *cotangents) : std::vector<Expr>(results.size());
    if (!cotangents)
      for (const int position : of)
        seeds[position] = seed_input(results[position], fmt::format("grad_out{}", position));
  }
  for (const Expr value : differentiate(builder, request.mode, results, wrt, seeds)) add_own_output(value);

  std::vector<Type> types;
  for (const Expr seed : seeds) types.push_back(seed ? seed.value()->type : Type(Kind::none));
  return types;
}

}  // namespace braze::detail
