#pragma once

#include <optional>

#include "api/access.h"
#include "runtime/compile/executor.h"

namespace braze::detail::api {

/// The arguments of one call, flattened.
struct Arguments {
  static constexpr int64_t leaf = -1;

  void add(const Argument& argument);
  void add(const Value& value);
  /// In their lists and tuples again.
  std::vector<Datum> nested() const;

  std::vector<Datum> data;
  /// Depth first: `leaf`, or twice the length of a list, or that plus 1 for a tuple.
  std::vector<int64_t> structure;
  size_t count = 0;  ///< Before flattening.
};

/// What runs for some arguments.
struct Binding {
  std::shared_ptr<const Executor> executor;
  /// How the function's flat results are nested; nothing if it returns them as they should be.
  std::optional<Datum> results;
};

/// A new number; 0 during a trace, since code that is traced again makes its functions again.
uint64_t new_function_identity();

/// What a Function is.
class Callable {
 public:
  virtual ~Callable() = default;

  /// Fills in the names below, if that was put off until the function's first use.
  virtual void read_names() const {}

  /// Adds a call to the current trace. There is an argument for each input, bar those that may be left out.
  virtual Expr trace(const std::vector<Expr>& arguments) const = 0;
  /// Turns `arguments.data` into the arguments of the program's function.
  virtual std::shared_ptr<const Binding> bind(Arguments& arguments) const = 0;
  /// The graph as it may leave the library, once its weights have been copied.
  virtual GraphState graph(Arguments& arguments) const = 0;

  /// Must follow each run of what bind() gave. Stores what a method assigned, and gives its own results.
  virtual std::vector<Datum> finish(const Binding&, std::vector<Datum> results) const { return results; }
  /// Throws an Error that ends in `use` if a call assigns to a module's members.
  virtual void require_no_assignment(std::string_view /*use*/) const {}

  /// A tensor of the state of the module behind this, if there is such a one.
  virtual std::optional<Datum> member(const std::string&) const { return std::nullopt; }

  /// What the input at `position` is if a call leaves it out, if it has a default.
  virtual std::optional<Value> default_for(size_t /*position*/) const { return std::nullopt; }

  /// Throws an Error unless a call may have so many arguments.
  void check_count(size_t count) const;

  mutable std::vector<std::string> inputs, outputs;
  mutable size_t optional_inputs = 0;  ///< How many of the last may be left out.
  Options options;
  Location location;  ///< For errors.
  /// Tells traced code that calls this from code that calls another, where the steps of lambdas would not.
  uint64_t identity = new_function_identity();
};

/// What a call of `function` would run. `data` receives all that its graph takes, weights included.
std::shared_ptr<const Binding> bind_values(const Function& function, std::span<const Value> arguments,
                                           std::vector<Datum>& data);

/// The results of a graph as one value: a tuple, unless there is exactly one.
Datum as_one(std::vector<Datum> results);

}  // namespace braze::detail::api
