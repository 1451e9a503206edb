#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/ops/builder/expr.h"

namespace braze::detail {

/// What a parameter of an op accepts.
enum class Accepts : uint8_t {
  tensor,
  operand,  ///< A tensor or a number: one row covers PyTorch's `.Tensor` and `.Scalar` overloads.
  scalar,   ///< A number that may change from call to call without a new plan.
  integer,  ///< From here on, values that planning reads.
  real,
  boolean,
  string,
  ints,
  item,  ///< An int, or a one-element tensor whose value is read on the host.
  tensors,
  sequence,  ///< A list or a tuple of anything.
  any,
};

struct Parameter {
  std::string name;
  Accepts accepts;
  bool optional = false;          ///< None is accepted too.
  std::optional<Datum> fallback;  ///< Used if the argument is left out.
  bool or_single = false;         ///< One int may stand for a list of it, as in PyTorch's `int[1]`.

  /// Whether an argument may be a number that is only known when the plan runs.
  bool takes_live_number() const { return accepts == Accepts::operand || accepts == Accepts::scalar; }
};

/// Whether an argument of this type suits `parameter`. One of unknown type counts as a tensor.
bool accepts(const Parameter& parameter, const Type& type);

/// How an op's results and arguments share memory.
enum class Effect : uint8_t {
  fresh,    ///< Results are new.
  view,     ///< Results may share memory with OpRow::viewed_argument, or its elements if it is a list.
  holds,    ///< A host op whose result may be, or contain, any argument or any element of one.
  stores,   ///< A host op that changes the list that is its first argument, and may put others in it.
  acts,     ///< Fresh results, but never to be merged, moved or dropped: it raises, or draws random numbers.
  updates,  ///< Fresh results, and it may write to any tensor argument but the first (running statistics).
};

class Args;

/// What a definition returns: one tensor, a list of them, or one for each output of the node.
struct Results {
  Results(Expr tensor) : tensors{tensor} {}
  Results(std::vector<Expr> tensors) : tensors(std::move(tensors)) {}
  std::vector<Expr> tensors;
};

/// One overload of a surface op. Exactly one of `define` and `evaluate` is set.
struct OpRow {
  std::string name;
  std::string signature;  ///< The parameters as they were declared: `(Tensor self, int dim=0)`.
  std::vector<Parameter> parameters;
  int results = 1;            ///< The node's outputs.
  bool returns_list = false;  ///< Its one output is a list of tensors.
  Effect effect = Effect::fresh;
  bool has_in_place = false;  ///< Whether `name_` exists.
  /// A tensor op, in terms of primitives.
  std::function<Results(const Args&)> define;
  /// An op on numbers, strings, lists and tensors' types. It gets one argument for each parameter, or all
  /// of them if the row is variadic.
  std::function<Datum(std::span<const Datum>)> evaluate;
  Type result;                 ///< What a host op gives. Unknown if that depends on its arguments.
  bool reads_strides = false;  ///< A host op whose result depends on a tensor's strides.
  bool variadic = false;       ///< The last parameter repeats, any number of times.
  /// May draw random numbers, so two calls are never one. Not always Effect::acts: dropout may be a view.
  bool is_random = false;

  /// For Effect::view, the argument that results may show: the first that is a tensor or a list of them.
  size_t viewed_argument() const;
};

enum class Form : uint8_t {
  functional,
  in_place,  ///< `name_`: writes the result to the first argument, and returns that.
  out,       ///< Writes each result to a trailing tensor argument, and returns those.
};

struct Overload {
  const OpRow* row = nullptr;
  Form form = Form::functional;

  /// The op's name in graph text.
  std::string name() const;
  /// The parameter that takes argument `index` of `count`; the destinations of Form::out are tensors.
  const Parameter& parameter(size_t index, size_t count) const;
  /// Whether a call may write to argument `index` of `count`.
  bool writes(size_t index, size_t count) const;
};

/// Every row, in a fixed order.
const std::vector<OpRow>& op_rows();

/// The functional and in-place overloads of a name, in the order that they are tried. Empty for an unknown
/// op.
std::span<const Overload> overloads_named(std::string_view name);

/// The overload of `name` for arguments of these types, in any form. An unknown type counts as a tensor,
/// and a list whose elements are of unknown type as any list.
std::optional<Overload> find_overload(std::string_view name, std::span<const Type* const> arguments);
/// The overload that suits the types of a node's inputs.
std::optional<Overload> find_overload(const Node& node);

/// The overload that `node` calls with these arguments. Throws a located Error that suggests a name for an
/// unknown op, lists the signatures if none fits, or says that the node has the wrong number of outputs.
Overload resolve(const Node& node, std::span<const Type* const> arguments);
Overload resolve(const Node& node, std::span<const Datum> arguments);

/// Emits the primitives of a tensor op. `arguments` are exactly typed values of the builder's graph:
/// tensors, host numbers, constants and prim::ListConstruct; those that planning reads are constants.
/// A result that the row calls fresh has memory of its own. Errors name the op, at the builder's location.
std::vector<Expr> emit(Builder& builder, const Overload& overload, std::span<const Expr> arguments);
/// Calls an op by name. For an op with one result.
Expr call(Builder& builder, std::string_view name, std::span<const Expr> arguments);

/// Runs a host op, with left-out arguments filled in. Errors are located at `node`. Gives None for a row
/// without results.
Datum evaluate(const Node& node, const Overload& overload, std::span<const Datum> arguments);

}  // namespace braze::detail
