#include "ir/ops/builder/custom.h"

#include <braze/custom.h>

#include "api/trace/trace.h"
#include "api/trace/traced.h"
#include "ir/base/locks.h"
#include "runtime/compile/compile.h"

namespace braze::detail::api {
namespace {

/// Records the form of braze::with_gradient that autodiff/backward.h describes.
class CustomGradient final : public Wrapper {
 public:
  CustomGradient(const Function& forward, const Function& backward, Place place)
      : Wrapper(forward, place), backward_(Access::inner(backward)) {
    optional_inputs = 0;
    identity = Digest::of(base_->identity, backward_->identity).value();
    if (backward_->inputs.size() != inputs.size() + 2)
      fail_at(location,
              "this gradient takes {} arguments, but needs {}: the function's, its result and the cotangent",
              backward_->inputs.size(), inputs.size() + 2);
  }

  Expr trace(const std::vector<Expr>& arguments) const override {
    Trace& outer = Trace::current(place_);
    const DefaultDTypeScope scope(options.default_dtype);
    const Expr all = outer.sequence(arguments, true);
    const auto hold = [&](Expr leaf) { return leaf.is_tensor() ? op({"detach", place_}, leaf) : leaf; };
    const Expr value = base_->trace(outer.items(outer.map_leaves(all, hold)));
    if (!value.is_tensor()) fail_at(location, "a function with a custom gradient must return one tensor");

    // The backward graph takes only tensors, so a float that may change goes in as one.
    const auto as_operand = [&](Expr leaf) {
      const bool is_live = outer.example(leaf).kind() == Kind::real && !outer.is_constant(leaf);
      return is_live ? op({"prim::NumToTensor", place_}, leaf) : leaf;
    };
    const Backward backward = trace_backward(outer.map_leaves(all, as_operand), value);
    if (backward.operands.empty()) return value;
    std::vector<Expr> recorded{value};
    for (const Expr number : backward.numbers_read) outer.reliance().on_value(outer.value(number));
    recorded.insert(recorded.end(), backward.operands.begin(), backward.operands.end());
    for (const Expr operand : recorded) outer.reliance().on_sizes(outer.value(operand));
    recorded.push_back(outer.constant(backward.graph));
    return Trace::current(place_).record("braze::with_gradient", recorded);
  }

 private:
  struct Backward {
    std::shared_ptr<const detail::Graph> graph;
    std::vector<Expr> operands, numbers_read;  ///< Of the outer trace.
  };

  Backward trace_backward(Expr arguments, Expr value) const {
    Trace inner(place_);
    const Expr given = inner.rebind(arguments);
    std::vector<Expr> all = inner.items(given);
    const Expr result = inner.rebind(value), cotangent = inner.rebind(value);
    all.insert(all.end(), {result, cotangent});
    const std::vector<Expr> leaves = inner.leaves(given), gradients = inner.leaves(backward_->trace(all));
    if (gradients.size() != leaves.size())
      fail_at(location, "this gradient must return {} values, one for each argument, but returns {}",
              leaves.size(), gradients.size());

    // Tensors that it captured are inputs too, and have no gradient.
    std::vector<Expr> by_input(inner.examples().size());
    for (size_t i = 0; i < leaves.size(); ++i)
      if (leaves[i].is_tensor() && !gradients[i].is_none())
        by_input[inner.position(leaves[i])] =
            op({"sum_to_size", place_}, gradients[i], leaves[i].sizes(place_));
    const int result_at = inner.position(result), cotangent_at = inner.position(cotangent);
    std::vector<int> order;
    std::vector<Expr> outputs;
    Backward made;
    for (int i = 0; i < std::ssize(by_input); ++i) {
      if (i == result_at || i == cotangent_at) continue;
      const bool is_tensor = inner.examples()[i].is_tensor();
      (is_tensor ? made.operands : made.numbers_read).push_back(inner.sources()[i]);
      if (!is_tensor) continue;
      order.push_back(i);
      outputs.push_back(by_input[i]);
    }
    order.insert(order.end(), {result_at, cotangent_at});
    inner.finish(inner.sequence(outputs, true));
    made.graph = lowered(inner, order);
    return made;
  }

  /// The trace as primitives, with the inputs at the positions `order`, and with its numbers fixed.
  std::shared_ptr<const detail::Graph> lowered(const Trace& inner, const std::vector<int>& order) const {
    const ForkDelay delay;
    const detail::Graph& traced = inner.graph();
    detail::Graph graph;
    ValueMap map(traced);
    std::vector<Datum> examples;
    for (const int position : order) {
      map[traced.input(position)] = copy_input(*traced.input(position), graph);
      examples.push_back(inner.examples()[position]);
    }
    Builder builder(graph);
    for (size_t i = 0; i < traced.input_count(); ++i)
      if (!map[traced.input(i)])
        map[traced.input(i)] = builder.constant(inner.examples()[i].number()).value();
    for (const Node& node : traced.nodes()) copy_node(node, graph, map);
    for (const SsaValue* output : traced.outputs()) graph.add_output(map[output]);

    Program program = compile(graph, {examples}, {options, Stage::simplify, Purpose::differentiate});
    if (!program.interface.written.empty())
      fail_at(location, "a custom gradient cannot write to its arguments");
    return std::move(program.phases[0].graph);
  }

  std::shared_ptr<const Callable> backward_;
};

}  // namespace

void define_pointwise(const std::string& name, size_t arity, const std::string& cuda,
                      std::function<float(const float*)> f32, std::function<double(const double*)> f64) {
  const ForkDelay delay;
  define_custom({.name = name,
                 .arity = static_cast<int>(arity),
                 .cuda = cuda,
                 .f32 = std::move(f32),
                 .f64 = std::move(f64)});
}

Function attach_gradient(const Function& forward, const Function& backward, Place place) {
  return Access::function(std::make_shared<CustomGradient>(forward, backward, place));
}

}  // namespace braze::detail::api
