#pragma once

#include <braze/explanation.h>
#include <braze/jit.h>
#include <braze/module.h>
#include <braze/options.h>

#include <set>

#include "ir/graph/graph.h"
#include "runtime/exec/tensor.h"

// Between the public types and the library's own. In this namespace Tensor, Expr, Value, Graph, Function
// and Device are the public ones; the others are written with `detail::`.

namespace braze::detail::api {

struct GraphState {
  std::shared_ptr<const detail::Graph> graph;
  std::map<std::string, Datum> weights;  ///< By the input_names() of their inputs.
  std::set<std::string> untrained;       ///< The weights that require no gradient.
};

struct Access {
  static detail::Device& inner(Device device) { return *device.device_; }
  static Device outer(detail::Device& device) { return Device(&device); }

  /// Throws an Error for a tensor that is not defined.
  static const std::shared_ptr<TensorHandle>& handle(const Tensor& tensor) {
    if (!tensor.handle_) fail("this Tensor is not defined: it was default-constructed or moved from");
    return tensor.handle_;
  }
  static detail::Tensor inner(const Tensor& tensor) { return detail::Tensor(Datum(handle(tensor))); }
  static Tensor outer(const Datum& datum) {
    Tensor tensor;
    tensor.handle_ = datum.tensor();
    return tensor;
  }

  static const GraphState& inner(const Graph& graph) {
    if (!graph.state_) fail("this Graph was moved from");
    return *graph.state_;
  }
  static Graph outer(GraphState state) {
    Graph graph;
    graph.state_ = std::make_shared<const GraphState>(std::move(state));
    return graph;
  }

  static const Type& inner(const ValueType& type) {
    if (!type.type_) fail("this ValueType was moved from");
    return *type.type_;
  }
  static ValueType outer(const Type& type) { return ValueType(type); }

  static const std::shared_ptr<const Callable>& inner(const Function& function);
  static Function function(std::shared_ptr<const Callable> callable) { return Function(std::move(callable)); }
  static Module module(Function forward, std::shared_ptr<Model> model) {
    return {std::move(forward), std::move(model)};
  }

  /// With `wrt`, of forward and backward together.
  static braze::Explanation explain(std::shared_ptr<const detail::Graph> graph,
                                    const std::vector<Datum>& arguments, const std::vector<int>& wrt,
                                    const Options& options, DeviceKind kind);

  static uint64_t trace_of(Expr expr) { return expr.trace_; }
  static size_t index_of(Expr expr) { return expr.index_; }
  static Expr expr(uint64_t trace, size_t index) {
    Expr expr;
    expr.trace_ = trace;
    expr.index_ = static_cast<uint32_t>(index);
    return expr;
  }
  static uint32_t step_of(Expr expr) { return expr.step_; }
  static Expr with_step(Expr expr, uint32_t step) {
    expr.step_ = step;
    return expr;
  }
};

/// Those of a list or a tuple, and else null, as walk_trees wants.
inline const std::vector<Value>* items_if_any(const Value& value) {
  return value.kind() == Value::Kind::list || value.kind() == Value::Kind::tuple ? &value.items() : nullptr;
}

Datum to_datum(const Value& value);
Value to_value(const Datum& datum);
std::vector<Datum> to_data(std::span<const Value> values);
/// A file's tensor as an argument of `type`: itself, a number, or a list of numbers.
Datum from_stored(const Datum& tensor, const Type& type);

/// The name that callers use for each input: `x` for `%x.1`, unless another input has that name.
std::vector<std::string> input_names(const detail::Graph& graph);
/// `file:line:column`; empty if there is no source.
std::string place_of(const Location& location);
/// A graph that was made from `original`, with those of its weights that it has inputs for.
Graph derived_graph(std::shared_ptr<const detail::Graph> graph, const GraphState& original);

/// Throws an Error for a default dtype that is not floating.
inline Options checked_options(const Options& options) {
  if (options.default_dtype && (*options.default_dtype > DType::f64 || !is_floating(*options.default_dtype)))
    fail("the default dtype must be a floating one");
  return options;
}

/// Throws an Error if this thread is tracing a function, where `action` would happen once and not at each
/// call. `advice` says what to do instead.
void refuse_while_tracing(std::string_view action, std::string_view advice = "Do it outside the function");

/// The device of this thread's innermost OnDevice, or null.
detail::Device* chosen_device();
/// Where a call runs: on the chosen device, or that of the first tensor among these, or the CPU.
detail::Device& device_for(const std::vector<Datum>& arguments, const std::vector<Datum>& outputs = {});

}  // namespace braze::detail::api
