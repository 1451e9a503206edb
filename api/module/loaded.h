#pragma once

#include <set>

#include "api/callable.h"
#include "formats/tensor_file.h"

// Graphs that were read rather than traced, and the state that they carry.

namespace braze::detail::api {

/// Adds a call of `graph` to the current trace, written out flat for these arguments. Gives its results as
/// one value: a tuple, unless there is exactly one. The arguments from `first_member` on are a module's
/// state. A trace would lose a change to a list among those, so that is an Error. A default dtype that was
/// chosen for the trace reaches the graph unless that `has_default_dtype` of its own.
Expr inline_graph(const detail::Graph& graph, const std::vector<Expr>& arguments, size_t first_member,
                  bool has_default_dtype = false);

/// The names of the first `count` outputs of `graph`, or of the items of the one tuple that it returns.
std::vector<std::string> output_names(const detail::Graph& graph, size_t count);

/// A method of a module.
class MethodCallable : public Callable {
 public:
  /// By the module's first name for each.
  using Replacements = std::map<std::string, Expr>;

  Expr trace(const std::vector<Expr>& arguments) const final { return trace_with(arguments, {}); }
  virtual Expr trace_with(const std::vector<Expr>& arguments, const Replacements& parameters) const = 0;
};

/// What a Module is, whichever kind of file it came from.
class ModuleState {
 public:
  virtual ~ModuleState() = default;

  /// For a caller that may write to it. Throws an Error for a name that is not that of a tensor.
  virtual Datum get(const std::string& name) const = 0;
  /// For a caller that only reads it.
  virtual Datum peek(const std::string& name) const = 0;
  /// `value` has the present dtype and sizes.
  virtual void set(const std::string& name, const Tensor& value) const = 0;
  /// Throws an Error that lists the methods if there is no such one.
  virtual std::shared_ptr<const MethodCallable> method(const std::string& name) const = 0;
  virtual std::map<std::string, Value> attributes() const { return {}; }

  /// The entries of a state file, and the loading of one, as api/module/state.h defines them.
  virtual NamedTensors state() const = 0;
  virtual std::vector<std::string> load_state(const std::vector<std::string>& paths,
                                              bool allow_missing) const = 0;
  virtual void train(bool training) const = 0;
  /// `name` is a parameter's first.
  virtual void set_requires_grad(const std::string& name, bool requires_grad) const {
    if (requires_grad)
      frozen.erase(name);
    else
      frozen.insert(name);
  }

  std::vector<std::string> parameters, buffers, methods;
  std::map<std::string, std::string> aliases;  ///< From each other name of a tied tensor to its first.
  std::map<std::string, std::string> extra_files;
  mutable std::set<std::string> frozen;  ///< The parameters that require no gradient.
  std::string file;                      ///< The absolute path that it was read from, if any.
};

/// A graph as a module with one method, whose parameters are the graph's weights.
std::shared_ptr<ModuleState> graph_module(GraphState graph, detail::Device& device,
                                          const detail::Options& options);
std::shared_ptr<ModuleState> archive_module(const std::string& path, detail::Device& device,
                                            const detail::Options& options);

}  // namespace braze::detail::api
