#include "formats/torch/emitter.h"

#include <algorithm>

#include "formats/torch/static_types.h"
#include "ir/ops/default_dtype.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail::torch {
namespace {

using Form = Term::Form;

/// `x = (x, x)`, over and over, would otherwise take all the memory there is. Gives the number of parts.
size_t check_parts(const Type& type, size_t depth = 0) {
  constexpr size_t most_parts = 4096, deepest = 32;
  size_t count = 1;
  for (const Type& element : type.elements) count += check_parts(element, depth + 1);
  if (depth > deepest || count > most_parts)
    fail("a tuple or a list has a type of more than {} parts or {} levels", most_parts, deepest);
  return count;
}

bool may_take(const Parameter& parameter, const Type& type) {
  if (type.kind == Kind::unknown || parameter.accepts == Accepts::any) return true;
  if (type.kind == Kind::optional) return parameter.optional || may_take(parameter, type.elements[0]);
  if (type.kind == Kind::none) return parameter.optional;
  // The types of a list's items are not followed closely enough to tell.
  if (type.kind == Kind::list || type.kind == Kind::tuple)
    return accepts(parameter, Type::list_of(Kind::unknown));
  return accepts(parameter, type);
}

/// An argument for each of the row's parameters, or null for its default, if the call fits. A keyword that
/// the row lacks may be None.
std::optional<std::vector<const Term*>> bind_to(const OpRow& row, const Call& call) {
  const std::vector<Parameter>& parameters = row.parameters;
  if (row.variadic || call.positional.size() > parameters.size()) return std::nullopt;
  std::vector<const Term*> bound(parameters.size());
  for (size_t i = 0; i < call.positional.size(); ++i) bound[i] = &call.positional[i];
  for (const auto& [name, term] : call.keywords) {
    const size_t position = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
    if (position == parameters.size() && term.is_none()) continue;
    if (position == parameters.size() || bound[position]) return std::nullopt;
    bound[position] = &term;
  }
  for (size_t i = 0; i < bound.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (bound[i] ? !may_take(parameter, bound[i]->type) : !parameter.fallback && !parameter.optional)
      return std::nullopt;
  }
  return bound;
}

/// PyTorch takes most dtypes only by keyword, so the 1 of `prod(x, 1)` is a dimension if it can be.
bool takes_dtype_by_position(const OpRow& row, const Call& call) {
  const size_t position =
      std::ranges::find(row.parameters, "dtype", &Parameter::name) - row.parameters.begin();
  return position < std::min(row.parameters.size(), call.positional.size());
}

bool gives(const OpRow& row, size_t results) { return std::max(row.results, 1) == results; }

Term results_of(Node& node, size_t count, const Type& type) {
  std::vector<Term> results;
  for (size_t i = 0; i < count; ++i) results.emplace_back(node.add_output(type));
  return count == 0 ? Term() : count == 1 ? results[0] : Term::tuple(std::move(results));
}

std::optional<Term> fold(const Overload& overload, const std::vector<Term>& arguments) {
  constexpr size_t longest_string = 4096;
  const OpRow& row = *overload.row;
  if (!row.evaluate || row.effect != Effect::fresh || row.results != 1) return std::nullopt;
  std::vector<Datum> data;
  for (const Term& argument : arguments) {
    if (argument.form != Form::constant) return std::nullopt;
    data.push_back(argument.constant);
  }
  try {
    const Datum result = evaluate(Node(nullptr, row.name), overload, data);
    if (result.is_sequence() || (result.kind() == Kind::string && result.string().size() > longest_string))
      return std::nullopt;
    return result;
  } catch (const Error&) {
    return std::nullopt;  // It is only an error if it runs.
  }
}

}  // namespace

Call call_from_names(const std::string& kind, const std::vector<std::pair<std::string, Term>>& arguments) {
  Call call{{}, arguments};
  const auto fits = [&](const Overload& overload) { return bind_to(*overload.row, call).has_value(); };
  // The first two stay in place for Emitter::op, which knows `sub(1, x)`.
  const bool is_mirrored =
      arguments.size() > 1 && arguments[0].second.type.is_number() && arguments[1].second.type.is_tensor();
  const size_t least = is_mirrored ? 2 : 1;
  while (!call.keywords.empty() && call.keywords[0].first != "out" &&
         (call.positional.size() < least || std::ranges::none_of(overloads_named(kind), fits))) {
    call.positional.push_back(std::move(call.keywords[0].second));
    call.keywords.erase(call.keywords.begin());
  }
  return call;
}

std::string resizing_view(const std::string& kind) {
  const bool resizes = kind == "aten::squeeze_" || kind == "aten::unsqueeze_" || kind == "aten::t_" ||
                       kind == "aten::transpose_";
  return resizes ? kind.substr(0, kind.size() - 1) : "";
}

Term Term::tuple(std::vector<Term> items) {
  Term term(Form::tuple, {});
  std::vector<Type> types;
  for (const Term& item : items) types.push_back(item.type);
  term.type = Type::tuple_of(std::move(types));
  check_parts(term.type);
  term.items = std::move(items);
  return term;
}

Term Term::object(int number) {
  Term term(Form::object, {});
  term.number = number;
  return term;
}

Term Term::uninitialised(Type type) {
  Term term(Form::uninitialised, {});
  term.type = std::move(type);
  return term;
}

bool Term::is(const Term& other) const {
  if (form != other.form || value != other.value || number != other.number || text != other.text ||
      constant.kind() != other.constant.kind())
    return false;
  if (constant.is_number()) return constant.number().identical(other.constant.number());
  if (!constant.is_none()) return constant.string() == other.constant.string();
  return std::ranges::equal(items, other.items, &Term::is);
}

SsaValue* Emitter::shared_constant(const Datum& constant) {
  const std::string key = constant.is_none()     ? ""
                          : constant.is_number() ? std::to_string(constant.number().bits())
                                                 : constant.string();
  SsaValue*& value = constants_[{constant.kind(), key}];
  if (value) return value;
  Node* made = graph_.insert(kinds::constant, graph_.nodes().empty() ? nullptr : &graph_.nodes().front());
  if (constant.is_number()) made->set_attribute("value", constant.number());
  if (constant.kind() == Kind::string) made->set_attribute("value", constant.string());
  return value = made->add_output(constant.kind());
}

SsaValue* Emitter::place(const Term& term) {
  switch (term.form) {
    case Form::value: return term.value;
    case Form::constant: return shared_constant(term.constant);
    case Form::tuple: return node(kinds::tuple_construct, term.items)->add_output(term.type);
    case Form::uninitialised: return node("prim::Uninitialized", {})->add_output(term.type);
    case Form::object: fail("a module or an object cannot be kept in a list or a dict, or passed to an op");
    case Form::global: fail("'{}' is not a value", term.text);
    case Form::unsupported: break;
  }
  fail("{}", term.text);
}

Node* Emitter::node(std::string_view kind, const std::vector<Term>& inputs) {
  std::vector<SsaValue*> values;
  for (const Term& input : inputs) values.push_back(place(input));
  Node* made = block->insert(kind);
  made->location = location;
  for (SsaValue* value : values) made->add_input(value);
  return made;
}

Term Emitter::literal(HostTensor tensor) {
  Node* made = node(kinds::constant, {});
  SsaValue* value = made->add_output(tensor.type());
  made->set_attribute("value", std::move(tensor));
  return value;
}

Term Emitter::list(const std::vector<Term>& items, Type type) {
  if (type.kind != Kind::list) {
    Type element = items.empty() || items[0].type.is_tensor() ? Kind::tensor : items[0].type;
    for (const Term& item : items) element = unify(element, item.type);
    type = Type::list_of(std::move(element));
  }
  check_parts(type);
  return node(kinds::list_construct, items)->add_output(std::move(type));
}

Term Emitter::map(const Term& sequence, Type type, const std::function<Term(const Term& index)>& item) {
  check_parts(type);
  Term result = node(kinds::list_construct, {})->add_output(std::move(type));
  Node& loop = *node(kinds::loop, {op("aten::len", {sequence}), Scalar(true)});
  Block* const body = block = loop.add_block();
  op("aten::append", {result, item(body->add_input(Kind::integer))});
  body->add_output(place(Scalar(true)));
  block = loop.block();
  return result;
}

std::vector<Term> Emitter::branch(const Term& condition, const std::function<std::vector<Term>(bool)>& arm) {
  Node& made = *node(kinds::branch, {op("aten::Bool", {condition})});
  for (const bool taken : {true, false}) {
    Block* const inner = block = made.add_block();
    for (const Term& result : arm(taken)) inner->add_output(place(result));
  }
  block = made.block();
  const std::vector<SsaValue*>&first = made.blocks()[0]->outputs(), &second = made.blocks()[1]->outputs();
  if (first.size() != second.size()) fail("the branches give {} and {} values", first.size(), second.size());
  std::vector<Term> results;
  for (size_t i = 0; i < first.size(); ++i)
    results.emplace_back(made.add_output(unify(first[i]->type, second[i]->type)));
  return results;
}

std::vector<Term> Emitter::unpack(const Term& sequence, size_t count) {
  const Type& type = sequence.type;
  if (type.kind == Kind::tuple && type.elements.size() != count)
    fail("cannot unpack {} values into {}", type.elements.size(), count);
  if (sequence.form == Form::tuple && sequence.items.size() == count) return sequence.items;
  Node* made = node(type.kind == Kind::tuple ? kinds::tuple_unpack : kinds::list_unpack, {sequence});
  std::vector<Term> items;
  for (size_t i = 0; i < count; ++i)
    items.emplace_back(made->add_output(type.kind == Kind::tuple ? type.elements[i] : element_of(type)));
  return items;
}

Term Emitter::emit(const std::string& kind, const Overload& overload, std::vector<Term> arguments) {
  if (auto folded = fold(overload, arguments)) return *folded;
  const OpRow& row = *overload.row;
  const std::vector<Term> given = arguments;
  std::vector<Type> types;
  for (const Term& argument : arguments) types.push_back(argument.type);
  const auto detached = [&](const Term& tensor) {
    return Term(node(kinds::no_grad, {tensor})->add_output(Kind::tensor));
  };

  // A write through a detached view leaves the gradient of what it overwrites as it was, as in PyTorch.
  const bool cuts = !tracks_gradients && row.define &&
                    !std::ranges::count(row.parameters, "requires_grad", &Parameter::name);
  const bool cuts_arguments = cuts && (overload.form != detail::Form::functional || row.returns_list);
  for (Term& argument : arguments)
    if (cuts_arguments && argument.type.is_tensor()) argument = detached(argument);
  // What is of unknown type has been taken for a tensor, and might be a number or a list.
  const bool is_sure = std::ranges::count(types, Kind::unknown, &Type::kind) == 0 ||
                       std::ranges::all_of(overloads_named(kind), [&](const Overload& other) {
                         return !other.row->define == !row.define;
                       });
  Node& made = *node(kind, arguments);
  if (row.define && default_dtype != DType::f32) set_default_dtype(made, default_dtype);
  Term result = results_of(made, row.results, is_sure ? result_type(row, types) : Type());
  if (cuts && overload.form == detail::Form::in_place) return given[0];
  if (cuts && row.effect == Effect::view && overload.form == detail::Form::functional) {
    // An op that has nothing to change, such as `to`, gives its very argument, which keeps its history.
    const auto unless_same = [&](const Term& made, const Term& argument) {
      const Term is_same = node("aten::__is__", {made, argument})->add_output(Kind::boolean);
      return Term(node("braze::choose", {is_same, made, detached(made)})->add_output(Kind::tensor));
    };
    const bool takes_list = row.parameters[0].accepts == Accepts::tensors;
    if (row.returns_list && takes_list)
      return map(result, result.type, [&](const Term& index) {
        const Term argument = op("aten::__getitem__", {given[0], index});
        return unless_same(op("aten::__getitem__", {result, index}), argument);
      });
    if (!row.returns_list && row.results == 1) return unless_same(result, given[0]);
  }
  if (!cuts || cuts_arguments || row.results == 0) return result;
  for (Term& item : result.items) item = detached(item);
  return row.results == 1 ? detached(result) : result;
}

Term Emitter::op(const std::string& kind, Call call, size_t results) {
  std::vector<const Type*> types;
  for (const Term& argument : call.positional) types.push_back(&argument.type);
  if (const auto exact = call.keywords.empty() ? find_overload(kind, types) : std::nullopt;
      exact && gives(*exact->row, results) && !takes_dtype_by_position(*exact->row, call))
    return emit(kind, *exact, std::move(call.positional));

  std::optional<Term> destination;
  if (const auto out = std::ranges::find(call.keywords, "out", &std::pair<std::string, Term>::first);
      out != call.keywords.end()) {
    destination = out->second;
    call.keywords.erase(out);
  }
  const std::span<const Overload> known = overloads_named(kind);
  std::vector<Overload> candidates;
  for (const bool by_position : {false, true})
    for (const Overload& overload : known)
      if (takes_dtype_by_position(*overload.row, call) == by_position) candidates.push_back(overload);
  for (Overload overload : candidates) {
    const auto bound = gives(*overload.row, results) ? bind_to(*overload.row, call) : std::nullopt;
    if (!bound) continue;
    std::vector<Term> arguments;
    for (const Term* given : *bound) {
      const Datum fallback = overload.row->parameters[arguments.size()].fallback.value_or(Datum());
      arguments.push_back(given                    ? *given
                          : fallback.is_sequence() ? list({}, Type::list_of(Kind::integer))
                                                   : Term(fallback));
    }
    if (destination) {
      overload.form = detail::Form::out;
      arguments.push_back(*destination);
    }
    return emit(kind, overload, std::move(arguments));
  }

  // Export passes a Python number where an op wants a tensor, as in `sub(1, x)`.
  if (std::vector<Term>& given = call.positional; !known.empty() && !destination && given.size() > 1 &&
                                                  given[0].type.is_number() && given[1].type.is_tensor()) {
    const Datum& number = given[0].constant;
    given[0] = number.is_number() ? literal(HostTensor::of(number.number(), number.number().dtype()))
                                  : op("prim::NumToTensor", {given[0]});
    return op(kind, std::move(call), results);
  }
  // Export's names for a copy of a view, and for a detached one.
  constexpr std::string_view copying = "_copy";
  if (known.empty() && kind == "aten::detach_") return op("aten::detach", std::move(call));
  if (known.empty() && kind.ends_with(copying)) {
    const std::string view = kind.substr(0, kind.size() - copying.size());
    const std::span<const Overload> views = overloads_named(view);
    if (!views.empty() && views[0].row->effect == Effect::view && !views[0].row->returns_list)
      return op("aten::clone", {op(view, std::move(call)), Scalar(0)});
  }
  // Without its keywords, the call might fit an overload that means something else.
  if (!known.empty() && (destination || !call.keywords.empty())) {
    std::string names = destination ? "out" : "";
    for (const auto& keyword : call.keywords) names += (names.empty() ? "" : ", ") + keyword.first;
    refuse(fmt::format("{} is not supported with these arguments and the keywords {}", kind, names));
    return results == 1 ? Term::uninitialised({})
                        : Term::tuple(std::vector(results, Term::uninitialised({})));
  }
  const bool gives_nothing = !known.empty() && results == 1 && known[0].row->results == 0;
  return results_of(*node(kind, call.positional), gives_nothing ? 0 : results, {});
}

void Emitter::refuse(const std::string& why) { node("braze::unsupported", {Datum(why)}); }

void Emitter::require(const Term& condition, const Term& message) {
  if (!condition.is(Scalar(true))) node("aten::_assert_scalar", {condition, message});
}

void Emitter::finish() {
  for (const auto& [key, value] : constants_)
    if (value->uses().empty()) value->node()->destroy();
  constants_.clear();
}

}  // namespace braze::detail::torch
