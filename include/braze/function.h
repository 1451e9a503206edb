#pragma once

#include <braze/expr.h>
#include <braze/graph.h>
#include <braze/value.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace braze {

/// The program behind a Function that was loaded, or made from a Graph.
struct MethodSource {
  /// The members that the method reads are its weights, and are shared with the module. A dict among its
  /// results is the list of its values.
  Graph graph;
  std::map<std::string, Value> defaults;  ///< Of the arguments that have one.
  std::vector<std::string> assigned;      ///< The members whose new values follow the graph's results.
};

/// What a call would meet, as far as its known arguments decide.
struct Inspection {
  struct Result {
    ValueType type;
    std::string key;       ///< Its dotted keys, if a dict holds it.
    bool is_open = false;  ///< Whether `type` is only what was declared, and may stand for several results.
    std::vector<std::string> likely_keys = {};  ///< For an open one, the keys that the code spells out.
  };
  /// An op that braze lacks, or that is wrong for its arguments.
  struct Problem {
    std::string message;
    std::string place;   ///< `file:line:column` of the first node that has it; may be empty.
    std::string origin;  ///< That node's place in the program that was traced; may be empty.
    int nodes = 0;
    bool is_certain = false;  ///< Whether every call reaches it.
  };

  std::vector<Result> results;            ///< Flattened.
  std::map<std::string, int> tensor_ops;  ///< How many nodes of each op may run.
  std::vector<Problem> problems;
};

namespace detail::api {

using braze::Graph, braze::Options, braze::Value;

class Callable;

/// One argument of a call. It owns nothing, so that passing tensors and numbers never allocates.
struct Argument {
  Argument(const Tensor& tensor) : tensors(&tensor, 1), form(Form::tensor) {}
  Argument(std::span<const Tensor> list) : tensors(list), form(Form::list) {}
  Argument(const Value& other) : value(&other), form(Form::value) {}

  enum class Form : uint8_t { tensor, list, value };
  std::span<const Tensor> tensors;
  const Value* value = nullptr;
  Form form;
};

template <class T>
Value make_value(const T& argument) {
  if constexpr (is_optional<T>) {
    return argument ? make_value(*argument) : Value();
  } else if constexpr (TupleLike<T>) {
    return std::apply([](const auto&... item) { return Value::tuple({make_value(item)...}); }, argument);
  } else if constexpr (is_vector<T>) {
    std::vector<Value> items;
    for (const typename T::value_type& item : argument) items.push_back(make_value(item));
    return items;
  } else if constexpr (std::is_convertible_v<const T&, std::span<const Tensor>>) {
    return std::vector<Tensor>(std::begin(argument), std::end(argument));
  } else {
    return argument;
  }
}

template <class... A>
std::vector<Value> make_values(const A&... arguments) {
  return {make_value(arguments)...};
}

/// What an Argument can refer to: `argument` itself, or a Value made from it.
template <class T>
decltype(auto) hold(const T& argument) {
  if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Value>)
    return (argument);
  else if constexpr (std::is_convertible_v<const T&, std::span<const Tensor>> && !TupleLike<T>)
    return std::span<const Tensor>(argument);
  else
    return make_value(argument);
}

template <class T>
inline constexpr bool has_expr = std::is_same_v<T, Expr>;
template <template <class...> class Container, class... T>
inline constexpr bool has_expr<Container<T...>> = std::disjunction_v<std::bool_constant<has_expr<T>>...>;
template <class T, size_t count>
inline constexpr bool has_expr<std::array<T, count>> = has_expr<T>;

}  // namespace detail::api

/// The caller's tensors that a call writes its results to: one for each tensor that it returns, in order.
class Outputs {
 public:
  Outputs(const Tensor& tensor) : tensors_(&tensor, 1) {}
  Outputs(const std::initializer_list<Tensor>& tensors) : tensors_(tensors.begin(), tensors.size()) {}
  Outputs(std::span<const Tensor> tensors) : tensors_(tensors) {}
  Outputs(const std::vector<Tensor>& tensors) : tensors_(tensors) {}

  std::span<const Tensor> tensors() const { return tensors_; }

 private:
  std::span<const Tensor> tensors_;
};

/// Something to call with tensors: a traced lambda, a graph, or a derivative of either. It compiles itself on
/// first use, for the device of its arguments. Copies share what was compiled, and any number of threads may
/// call at once. On a GPU a call does not wait for its results.
///
/// An argument is a Tensor, a number, a string, std::nullopt, a Value, or a std::vector or tuple of those.
class BRAZE_API Function {
 public:
  explicit Function(const Graph& graph, const Options& options = {});

  /// Runs it, and gives a Value: a tuple, if there are several results. If any argument is an Expr, it
  /// becomes part of the function that is being traced instead, and gives an Expr.
  template <class... A>
  auto operator()(const A&... arguments) const {
    if constexpr ((detail::api::has_expr<A> || ...))
      return trace({detail::api::lift(arguments, Place())...});
    else
      return run({detail::api::hold(arguments)...});
  }
  /// Runs it, and writes its results to `outputs`, which have their dtypes and sizes, and any strides.
  /// A warm traced function allocates nothing for arguments that are tensors, vectors of them, or numbers.
  template <class... A>
  void into(Outputs outputs, const A&... arguments) const {
    run_into(outputs.tensors(), {detail::api::hold(arguments)...});
  }
  /// Does all that the first call with such arguments would, except run.
  template <class... A>
  void compile(const A&... arguments) const {
    compile_for(detail::api::make_values(arguments...));
  }
  /// Compiles for into(), which has plans of its own.
  template <class... A>
  void compile_into(Outputs outputs, const A&... arguments) const {
    compile_for(outputs.tensors(), detail::api::make_values(arguments...));
  }
  /// The graph that such arguments run. It starts with guards for whatever tracing relied on.
  template <class... A>
  Graph graph(const A&... arguments) const {
    return graph_for(detail::api::make_values(arguments...));
  }

  /// Calling, compiling, graph() and tracing, for arguments whose number is only known at run time.
  Value call(std::span<const Value> arguments) const;
  void call_into(std::span<const Tensor> outputs, std::span<const Value> arguments) const;
  void compile_for(std::span<const Value> arguments) const;
  void compile_for(std::span<const Tensor> outputs, std::span<const Value> arguments) const;
  Graph graph_for(std::span<const Value> arguments) const;
  Expr trace(const std::vector<Expr>& arguments) const;

  /// Without names of their own, arguments are `in0`, `in1`, ... and results `out0`, `out1`, ...
  std::vector<std::string> input_names() const;
  /// Empty for a traced function whose results were given no names.
  std::vector<std::string> output_names() const;
  /// An input that has a default may be left out, wherever it stands.
  std::map<std::string, Value> call_named(const std::map<std::string, Value>& arguments) const;

  // For a Module, one of its methods, or a Function of a Graph. A traced function has graph() instead.

  MethodSource source() const;
  /// Runs nothing, and goes on past what is wrong. An argument that is absent or left out is unknown.
  Inspection inspect(const std::vector<std::optional<Value>>& arguments = {}) const;

 protected:
  using Arguments = std::initializer_list<detail::api::Argument>;

  Value run(Arguments arguments) const;
  /// For a function whose result is one tensor.
  Tensor run_one(Arguments arguments) const;

 private:
  friend struct detail::api::Access;
  explicit Function(std::shared_ptr<const detail::api::Callable> callable) : callable_(std::move(callable)) {}
  void run_into(std::span<const Tensor> outputs, Arguments arguments) const;

  std::shared_ptr<const detail::api::Callable> callable_;
};

}  // namespace braze
