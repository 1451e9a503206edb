#pragma once

#include <braze/jit.h>
#include <braze/module.h>

#include "formats/saved_graph.h"
#include "runtime/exec/options.h"
#include "runtime/exec/tensor.h"

// Between the public types and the library's own. In this namespace Tensor, Expr, Value, Graph, Function,
// Device and Options are the public ones; the others are written with `detail::`.

namespace braze::detail::api {

struct GraphState {
  std::shared_ptr<const detail::Graph> graph;
  Weights weights;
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

  static const std::shared_ptr<const Callable>& inner(const Function& function) {
    if (!function.callable_) fail("this Function was moved from");
    return function.callable_;
  }
  static Function function(std::shared_ptr<const Callable> callable) { return Function(std::move(callable)); }
  static Module module(Function forward, std::shared_ptr<const ModuleState> state) {
    return {std::move(forward), std::move(state)};
  }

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

Datum to_datum(const Value& value);
Value to_value(const Datum& datum);

/// Throws an Error for a default dtype that is not floating.
inline detail::Options inner_options(const Options& options) {
  if (options.default_dtype && (*options.default_dtype > DType::f64 || !is_floating(*options.default_dtype)))
    fail("the default dtype must be a floating one");
  return {.fuse = options.fuse,
          .keep_float = options.keep_float,
          .allow_tf32 = options.allow_tf32,
          .float_atomics = options.float_atomics,
          .default_dtype = options.default_dtype};
}

/// Throws an Error if this thread is tracing a function, where `action` would happen once and not at each
/// call. `advice` says what to do instead.
void refuse_while_tracing(std::string_view action, std::string_view advice = "Do it outside the function");

/// The device of this thread's innermost OnDevice, or null.
detail::Device* chosen_device();

}  // namespace braze::detail::api
