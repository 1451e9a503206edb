#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "api/access.h"
#include "api/trace/default_dtype.h"
#include "api/trace/reliance.h"
#include "api/trace/steps.h"
#include "ir/ops/builder/expr.h"

namespace braze::detail::api {

/// What is known of a traced value, in a form that outlives its trace.
struct Sample {
  Datum example;  ///< A tensor in it has no data.
  bool is_constant = false;
  std::vector<Sample> items;  ///< Of a list or a tuple.
};

/// Records the ops that C++ code applies to Exprs, as surface ops in a graph whose inputs and outputs are
/// flat. While it lives it is its thread's current trace. One that starts inside another is the body of a
/// transformation: what it uses of the outer one becomes an input.
class Trace {
 public:
  /// A repetition is no part of the trace around it, and only its steps are used: see api/trace/history.h.
  enum class Role : uint8_t { recording, repetition };

  /// `place` is for errors that have no better one.
  explicit Trace(Place place, Role role = Role::recording);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static bool is_active();
  /// Throws an Error if there is none. Nodes and errors are located at `place` from now on, if it is one.
  static Trace& current(Place place = {});

  /// A number for this thread's outermost trace that no other has; 0 if there is none.
  static uint64_t outermost_id();

  /// Whether this is the body of a derivative or of a custom gradient.
  bool is_inner() const { return outer_ != nullptr; }

  /// These five belong to the outermost trace.
  bool is_repetition() const { return root_.is_repetition_; }
  StepLog& log() const { return root_.log_; }
  DefaultDType& default_dtype() const { return root_.default_dtype_; }
  /// The default dtype, for something that depends on it.
  DType use_default_dtype();
  /// Whether something depends on a default dtype that the arguments decided.
  bool relies_on_default_dtype() const { return root_.relies_on_default_dtype_; }

  Place place() const { return place_; }
  const Location& location() const { return builder_.location; }
  detail::Graph& graph() const { return *graph_; }
  std::shared_ptr<const detail::Graph> shared_graph() const { return graph_; }
  Reliance& reliance() { return reliance_; }

  /// A new input for each leaf of `example`, of which only the types and the numbers are kept.
  Expr input(const Datum& example, const std::string& name);
  /// New inputs and constants of the outermost trace.
  Expr input_like(const Sample& sample);
  /// A new input for each leaf of a value of the outer trace, apart from any other use of that value.
  Expr rebind(Expr outer);
  /// A value of the outer trace, with a view of its own for each leaf, to differentiate by. With
  /// `everywhere`, the views also take the place of every later use of that value in this trace.
  Expr vary(Expr outer, bool everywhere);
  /// A tensor with data, as an input of the outermost trace that each call supplies.
  Expr capture(const Datum& tensor, const std::string& name = "captured");
  /// Captures a module's tensor. Unless it `is_trained`, a graph that is saved from the trace says so.
  Expr capture_member(const Datum& tensor, const std::string& name, bool is_trained);
  /// The outermost trace is only used for as long as `holds` is true.
  void require(std::function<bool()> holds);

  /// Tensors in `datum` are captured.
  Expr constant(const Datum& datum);
  Expr sequence(std::vector<Expr> items, bool is_tuple);
  Expr record(const std::string& op, std::span<const Expr> arguments);
  /// A node of ir/graph/derivative_node.h with `count` outputs.
  std::vector<Expr> record_derivative(std::string_view kind, std::span<const Expr> operands, size_t count);
  /// Copies a straight-line, exactly typed graph whose inputs stand for `arguments`, and gives its outputs.
  /// It was made for their sizes, and for the values of those at the positions `values_read`.
  std::vector<Expr> splice(const detail::Graph& flat, const std::vector<Expr>& arguments,
                           const std::vector<int>& values_read);
  /// Makes the leaves of `result` the graph's outputs.
  void finish(Expr result);
  /// Finishes an inner trace, and gives the result of a call of its graph in the outer one.
  Expr call_from_outer(Expr result);

  /// What `expr` holds for the arguments that are being traced. Tensors have no data.
  Datum example(Expr expr);
  /// Unlike example(), this does not make a value of an outer trace an input.
  Sample sample(Expr expr) const;
  /// Of anything but a list or a tuple, in this trace's graph.
  SsaValue* value(Expr leaf) { return slot(leaf).value; }
  bool is_sequence(Expr expr) { return !slot(expr).value; }
  bool is_constant(Expr leaf) { return value(leaf)->node() && value(leaf)->node()->kind == kinds::constant; }
  bool is_tuple(Expr expr) { return slot(expr).is_tuple; }
  const std::vector<Expr>& items(Expr sequence);
  std::vector<Expr> leaves(Expr expr);
  /// `expr` with `change` applied to each of its leaves, in order.
  Expr map_leaves(Expr expr, const std::function<Expr(Expr)>& change);
  /// The next of `leaves`, nested as `pattern` is.
  Expr nest_like(const Datum& pattern, std::vector<Expr>::const_iterator& leaves);
  /// The position among the inputs of a value that is one.
  int position(Expr input);

  /// One for each input.
  const std::vector<Datum>& examples() const { return examples_; }
  /// In an inner trace, the value of the outer one that each input stands for.
  const std::vector<Expr>& sources() const { return sources_; }
  /// In the outermost trace, the tensors for the last inputs.
  const std::vector<Datum>& captured() const { return captured_; }
  const std::set<const TensorHandle*>& untrained() const { return untrained_; }
  const std::vector<std::function<bool()>>& requirements() const { return requirements_; }

 private:
  struct Slot {
    Datum example;
    SsaValue* value = nullptr;  ///< Null for a list or a tuple, which is built where an op takes it.
    std::vector<Expr> items;
    bool is_tuple = false;
  };

  void locate(Place place);
  Expr add(Slot slot);
  const Slot& slot(Expr expr);
  const Trace& owner_of(Expr expr) const;
  Expr import(Expr outer, bool is_shared);
  SsaValue* operand(Expr expr);
  void renew_locals();
  Expr type_results(Node& node, std::span<const Datum> arguments);
  Expr unpack(SsaValue* list, const std::vector<Datum>& examples);

  uint64_t id_;
  Trace* previous_;  ///< The thread's current trace before this one.
  Trace* outer_;
  Trace& root_;
  bool is_repetition_;
  StepLog log_;
  DefaultDType default_dtype_;
  bool relies_on_default_dtype_ = false;
  Place place_;
  std::shared_ptr<detail::Graph> graph_ = std::make_shared<detail::Graph>();
  Builder builder_{*graph_};
  Reliance reliance_;
  std::deque<Slot> slots_;
  Expr none_;
  std::vector<Datum> examples_, captured_;
  std::vector<Expr> sources_;
  std::vector<std::function<bool()>> requirements_;
  std::map<std::pair<uint64_t, size_t>, Expr> imports_;
  std::map<const TensorHandle*, Expr> captures_;
  std::set<const TensorHandle*> untrained_;
  std::set<std::string> names_;
  std::map<std::pair<const char*, int>, Location> locations_;
};

Location location_at(Place place);

}  // namespace braze::detail::api
