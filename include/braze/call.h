#pragma once

#include <braze/explanation.h>
#include <braze/function.h>
#include <braze/runtime.h>

namespace braze {

namespace detail::api {
struct CallState;
}

struct NamedValue {
  std::string name;
  Value value;
};

/// What one call gave, and what it did.
struct CallReport : CallCounts {
  /// Flattened, with a dict's values in order. Each is named by its dotted keys, if a dict held it.
  std::vector<NamedValue> results;
  std::vector<NamedValue> written;  ///< The inputs that it wrote to, then the members that it assigned to.
  std::vector<Tensor> gradients;    ///< In the order that BoundCall::differentiate gave.
};

/// One call of a Function, to run, check or look into. It holds the arguments, and a module's members as they
/// are now, so running it again repeats that call. It shares the function's plans.
class BRAZE_API BoundCall {
 public:
  BoundCall(const Function& function, std::span<const Value> arguments);
  BoundCall(const Function& function, std::initializer_list<Value> arguments)
      : BoundCall(function, std::span(arguments.begin(), arguments.size())) {}
  BoundCall(BoundCall&&) noexcept;
  BoundCall& operator=(BoundCall&&) noexcept;
  ~BoundCall();

  /// The arguments and the weights that the graph takes, flattened: `x`, `xs.0`, `data.KEY`, `fc.weight`.
  std::vector<NamedValue> inputs() const;
  /// One for each of CallReport::results. If control flow depends on data, this interprets a copy of the
  /// call.
  std::vector<ValueType> result_types() const;

  /// Adds the gradients for `wrt`, which are names of inputs() or of a module's members. `of` has positions
  /// among the results, by default all floating ones, and `cotangents` weight them in place of ones.
  /// Gives the names of the gradients: a tied parameter has one, under its first name.
  std::vector<std::string> differentiate(const std::vector<std::string>& wrt, const std::vector<int>& of = {},
                                         const std::map<int, Tensor>& cotangents = {});
  /// This call on copies of its inputs, on `device`. Running it changes no argument and no module.
  BoundCall copy(Device device = {}) const;

  /// Runs it compiled, as calling the function does.
  CallReport run() const;
  /// Runs it in the reference evaluator: op by op, on the CPU, with no compiler.
  CallReport interpret() const;

  /// Plans it for a kind of device, which need not be present, and compiles nothing. If control flow depends
  /// on data, this runs a copy of the call on the CPU.
  Explanation explain(DeviceKind kind = DeviceKind::cpu) const;
  /// After differentiate(): a graph that takes the inputs and then `grad_outN` for each result in `of`, and
  /// returns the gradients. It shares the function's weights.
  Graph backward_graph() const;
  /// After differentiate(): a graph that takes the inputs and then `tangent_NAME` for each of `wrt`, and
  /// returns the tangents of `of`. It shares the function's weights.
  Graph tangent_graph() const;

 private:
  explicit BoundCall(const detail::api::CallState& state);

  std::unique_ptr<detail::api::CallState> state_;
};

}  // namespace braze
