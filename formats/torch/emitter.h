#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/ops/table.h"

namespace braze::detail::torch {

/// What an expression in an archive's code stands for. Only some of it needs to be in the graph.
struct Term {
  enum class Form : uint8_t {
    value,          ///< `value`
    constant,       ///< `constant`: None, a number or a string.
    tuple,          ///< `items`
    object,         ///< A module or another instance, by its `number`.
    global,         ///< `text` is the dotted name of an op, a function, a class or a namespace.
    uninitialised,  ///< Never read on a path that runs.
    unsupported,    ///< `text` says why it cannot be used.
  };

  Term() = default;
  Term(SsaValue* value) : form(Form::value), type(value->type), value(value) {}
  Term(Datum constant) : type(constant.kind()), constant(std::move(constant)) {}
  Term(Scalar number) : Term(Datum(number)) {}
  Term(Form form, std::string text) : form(form), type(Kind::unknown), text(std::move(text)) {}
  /// Throws an Error if it is too large.
  static Term tuple(std::vector<Term> items);
  static Term object(int number);
  static Term uninitialised(Type type);

  bool is_none() const { return form == Form::constant && constant.is_none(); }
  /// Whether the two are certainly the same, whatever their types.
  bool is(const Term& other) const;

  Form form = Form::constant;
  Type type = Kind::none;
  SsaValue* value = nullptr;
  Datum constant;
  std::vector<Term> items;
  int number = 0;
  std::string text;
};

/// The arguments of a call as Python passes them.
struct Call {
  std::vector<Term> positional;
  std::vector<std::pair<std::string, Term>> keywords;
};

/// The call of `kind` with arguments that all have PyTorch's names, in the order of its schema. As many as
/// possible become keywords, and the others, which the op table may name differently, go by position.
Call call_from_names(const std::string& kind, const std::vector<std::pair<std::string, Term>>& arguments);

/// `aten::t` for `aten::t_`; empty unless `kind` changes a tensor's sizes in place.
std::string resizing_view(const std::string& kind);

/// Writes a graph of surface ops: binds keyword arguments, types results as far as it can, and runs host ops
/// whose arguments are constants. Errors have no location.
class Emitter {
 public:
  explicit Emitter(Graph& graph) : block(&graph), graph_(graph) {}

  /// Where nodes go, and what they are given.
  Block* block;
  Location location;
  /// Off, as under `torch.no_grad()`, no gradient passes through the ops that are emitted.
  bool tracks_gradients = true;
  /// What the tensor ops that are emitted take for PyTorch's default dtype.
  DType default_dtype = DType::f32;

  SsaValue* place(const Term& term);
  Node* node(std::string_view kind, const std::vector<Term>& inputs);
  Term literal(HostTensor tensor);
  /// Unless `type` is a list's, the type of the elements is that of `items`.
  Term list(const std::vector<Term>& items, Type type = {});
  /// A list of `type` with the `item` for each index below the length of `sequence`.
  Term map(const Term& sequence, Type type, const std::function<Term(const Term& index)>& item);
  /// The results of `arm` for the value of `condition`. Only that side runs.
  std::vector<Term> branch(const Term& condition, const std::function<std::vector<Term>(bool)>& arm);
  std::vector<Term> unpack(const Term& sequence, size_t count);

  /// Calls the op `kind`, which need not exist. `results` is how many the caller expects: several come as a
  /// tuple, and 1 covers an op that has none.
  Term op(const std::string& kind, Call call, size_t results = 1);
  Term op(const std::string& kind, std::initializer_list<Term> arguments) {
    return op(kind, Call{arguments});
  }
  /// Emits an error for if this point is reached.
  void refuse(const std::string& why);
  /// Emits an error for if `condition` is false here.
  void require(const Term& condition, const Term& message);

  /// Drops the constants that nothing uses.
  void finish();

 private:
  SsaValue* shared_constant(const Datum& constant);
  Term emit(const std::string& kind, const Overload& overload, std::vector<Term> arguments);

  Graph& graph_;
  std::map<std::pair<Kind, std::string>, SsaValue*> constants_;
};

}  // namespace braze::detail::torch
