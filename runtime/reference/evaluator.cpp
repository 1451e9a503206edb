#include "runtime/reference/evaluator.h"

#include <algorithm>

#include "fuser/lower/nesting.h"
#include "ir/graph/guard.h"
#include "ir/ops/host_objects.h"
#include "runtime/reference/walker.h"

namespace braze::detail {
namespace {

using reference::Reals;
using reference::Tape;
using reference::Tracked;

Tensor host_tensor(const Datum& datum) {
  Tensor tensor(datum);
  if (!tensor.device().is_host())
    fail("the reference evaluator takes tensors on the CPU, but got one on {}", tensor.device().name());
  return tensor;
}

/// One call of a graph: takes the caller's tensors in, and hands the results back out.
class Call {
 public:
  explicit Call(std::vector<Datum> leaves) : leaves_(std::move(leaves)) {
    for (Datum& leaf : leaves_) {
      if (!leaf.is_tensor()) continue;
      leaf = Tracked::fresh(host_tensor(leaf));
      Tracked::of(leaf).memory->is_argument = true;
    }
  }

  /// The arguments and the results, flattened and tracked. A result that takes no cotangent is None.
  const std::vector<Datum>& leaves() const { return leaves_; }
  const std::vector<Datum>& results() const { return results_; }

  /// `arguments` give the nesting of the leaves, and receive the graph's changes to their lists.
  Interpretation run(const Graph& graph, const std::vector<Datum>& arguments, Tape* tape) {
    const std::vector<Datum> tracked = unflatten(arguments, leaves_), lists = Nesting::sequences(tracked);
    std::vector<std::vector<Datum>> before;
    for (const Datum& list : lists) before.push_back(list.items());
    reference::Walker walker(tape);
    std::vector<Datum> nested = walker.call(graph, tracked);
    for (size_t i = 0; i < nested.size(); ++i)
      for (Datum& leaf : flatten({nested[i]}))
        results_.push_back(is_kept(*graph.outputs()[i]) ? Datum() : std::move(leaf));

    std::vector<int> changed;
    for (size_t i = 0; i < lists.size(); ++i) {
      if (std::ranges::equal(lists[i].items(), before[i], identical)) continue;
      changed.push_back(static_cast<int>(i));
      nested.push_back(Datum::list(lists[i].items()));
    }
    const Nesting nesting(nested, lists, std::move(changed));
    nesting.require_distinct(arguments);
    std::vector<Datum> plain = flatten(nested);
    for (Datum& result : plain)
      if (result.is_tensor()) result = Datum(Tracked::of(result).variable.tensor);
    Interpretation outcome{.results = nesting.rebuild(std::move(plain), arguments)};
    for (const Datum& leaf : leaves_)
      outcome.written.push_back(leaf.is_tensor() && Tracked::of(leaf).memory->written);
    outcome.ops = walker.ops();
    outcome.peak_bytes = walker.peak_bytes();
    return outcome;
  }

 private:
  std::vector<Datum> leaves_, results_;
};

Reals cotangent_values(const Datum& cotangent, const TensorType& result, size_t index) {
  if (cotangent.is_none()) return Reals(result.numel(), 1.0);
  const Tensor given = host_tensor(cotangent);
  if (given.sizes() != result.sizes)
    fail("the cotangent of output {} is {}, but that output is {}", index, to_string(given.type()),
         to_string(result));
  const TensorType type = TensorType::contiguous(result.dtype, result.sizes);
  return std::get<Reals>(reference::read(reference::make_tensor(type, reference::read(given))));
}

}  // namespace

Interpretation interpret(const Graph& graph, const std::vector<Datum>& arguments) {
  return Call(flatten(arguments)).run(graph, arguments, nullptr);
}

Interpretation interpret_with_gradients(const Graph& graph, const std::vector<Datum>& arguments,
                                        const std::vector<int>& wrt, const std::vector<Datum>& cotangents) {
  require_gradients(graph);
  std::vector<Datum> leaves = flatten(arguments);
  std::vector<int> copied;
  for (const int position : wrt) {
    if (position < 0 || position >= std::ssize(leaves) || !is_floating_tensor(leaves[position]))
      fail("cannot differentiate with respect to argument {}, which is not a floating tensor", position);
    // Each element needs a gradient of its own, so it needs an address of its own.
    const Tensor tensor = host_tensor(leaves[position]);
    if (!may_overlap_itself(tensor.sizes(), tensor.strides())) continue;
    leaves[position] = Tensor::from_host(tensor.to_host());
    copied.push_back(position);
  }

  Call call(std::move(leaves));
  std::vector<reference::Variable> inputs;
  for (const int position : wrt) inputs.push_back(Tracked::of(call.leaves()[position]).variable);
  Tape tape;
  for (const Datum& leaf : call.leaves())
    if (leaf.is_tensor()) tape.add_argument(Tracked::of(leaf).variable);
  for (const reference::Variable& input : inputs) input.buffer->active = true;

  Interpretation outcome = call.run(graph, arguments, &tape);
  for (const int position : copied)
    if (outcome.written[position])
      fail("cannot differentiate a write to argument {}, whose elements share memory", position);

  const std::vector<Datum>& results = call.results();
  if (cotangents.size() > results.size())
    fail("got {} cotangents for {} outputs", cotangents.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Datum cotangent = i < cotangents.size() ? cotangents[i] : Datum();
    if (!is_floating_tensor(results[i]) || cotangent.is_number()) continue;
    const Tracked& result = Tracked::of(results[i]);
    Tape::seed(result.variable, cotangent_values(cotangent, result.type(), i));
  }
  tape.run_backwards();
  for (const reference::Variable& input : inputs) outcome.gradients.push_back(Tape::gradient(input));
  return outcome;
}

}  // namespace braze::detail
