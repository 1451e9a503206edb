#include <algorithm>
#include <utility>

#include "formats/torch/static_types.h"
#include "formats/torchscript/inliner.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail::torch {
namespace {

using Form = Term::Form;
using Syntax = Expression::Form;

/// The op that TorchScript's `kind` is when its first argument is a dict.
std::string on_dict(const std::string& kind) {
  static const std::map<std::string, std::string> renamed{
      {"aten::__getitem__", "braze::dict_at"}, {"aten::_set_item", "braze::dict_set"},
      {"aten::get", "braze::dict_get"},        {"aten::__contains__", "braze::dict_contains"},
      {"aten::keys", "braze::dict_keys"},      {"aten::values", "braze::dict_values"},
      {"aten::pop", "braze::dict_pop"},        {"aten::Delete", "braze::dict_pop"},
      {"aten::update", "braze::dict_update"},  {"aten::setdefault", "braze::dict_setdefault"},
      {"aten::items", "aten::list"},           {"aten::dict", "aten::list"}};
  const auto found = renamed.find(kind);
  return found == renamed.end() ? kind : found->second;
}

/// The op behind a name in code: `torch.add`, `ops.prim.dtype`, `int`. Empty if it is not one.
std::string op_named(const std::string& name) {
  static const std::map<std::string, std::string> builtins{{"int", "aten::Int"},
                                                           {"float", "aten::Float"},
                                                           {"bool", "aten::Bool"},
                                                           {"print", "prim::Print"},
                                                           {"torch.autograd.grad", "aten::grad"}};
  if (const auto found = builtins.find(name); found != builtins.end()) return found->second;
  const size_t first = name.find('.'), last = name.rfind('.');
  if (name.starts_with("torch.") || first == std::string::npos) return "aten::" + name.substr(last + 1);
  if (!name.starts_with("ops.") || first == last) return {};
  return name.substr(first + 1, last - first - 1) + "::" + name.substr(last + 1);
}

/// Whether a term is None, if that is known.
std::optional<bool> is_none(const Term& term) {
  if (term.form != Form::value && term.form != Form::unsupported) return term.is_none();
  if (term.type.kind == Kind::optional || term.type.kind == Kind::unknown) return std::nullopt;
  return term.type.kind == Kind::none;
}

bool holds_tensor(const Datum& value) {
  return value.is_tensor() || (value.is_sequence() && std::ranges::any_of(value.items(), holds_tensor));
}

bool gives_new_tensors(const Node& node) {
  const auto overload = find_overload(node);
  if (!overload || overload->form != detail::Form::functional) return false;
  return overload->row->effect == Effect::fresh || node.kind == "aten::view" ||
         !resizing_view(node.kind + "_").empty();
}

/// Whether no use so far has made another value that may be that same tensor.
bool has_no_later_name(const SsaValue& tensor) {
  return std::ranges::all_of(tensor.uses(), [](const Use& use) { return gives_new_tensors(*use.user); });
}

/// Whether a tensor was made in `block`, and no other value may be that same tensor.
bool has_one_name(const SsaValue* tensor, const Block* block) {
  return tensor && tensor->node() && tensor->block() == block && gives_new_tensors(*tensor->node()) &&
         has_no_later_name(*tensor);
}

/// Whether `tensor` is one of the method's own arguments, and no other value may be that same tensor.
bool is_argument_with_one_name(const SsaValue* tensor) {
  return tensor && !tensor->node() && tensor->declared && has_no_later_name(*tensor);
}

bool is_ever_marked(const SsaValue& tensor) {
  return std::ranges::any_of(tensor.uses(),
                             [](const Use& use) { return use.user->kind == kinds::requires_grad; });
}

void rebind(Term& term, const Term& from, const Term& to) {
  if (term.is(from)) term = to;
  for (Term& item : term.items) rebind(item, from, to);
}

Term with_type(Term term, const Type& type) {
  if (term.form == Form::tuple) {
    if (type.kind != Kind::tuple || type.elements.size() != term.items.size()) return term;
    for (size_t i = 0; i < term.items.size(); ++i) term.items[i] = with_type(term.items[i], type.elements[i]);
    term = Term::tuple(std::move(term.items));
    term.type.name = type.name;
    return term;
  }
  // A declaration may only add to what is known, so that `x is None` is still decided where it can be.
  const bool is_open = term.type.kind == Kind::unknown || term.type.kind == Kind::optional ||
                       (term.type.kind == type.kind && !type.is_tensor());
  if (term.form == Form::value && is_open && type.kind != Kind::unknown) term.type = type;
  if (term.value && term.value->type.kind == Kind::unknown) term.value->type = term.type;
  return term;
}

}  // namespace

std::optional<Term> Inliner::lookup(const Variables& variables, const Key& key) {
  if (const auto found = variables.find(key); found != variables.end()) return found->second;
  if (key.first < 0) return std::nullopt;
  const auto field = objects_[key.first].fields.find(key.second);
  if (field == objects_[key.first].fields.end()) return std::nullopt;
  return saved(field->second);
}

Term Inliner::saved(const Field& field) {
  if (field.object >= 0) return Term::object(field.object);
  if (field.literal) return emitter_.literal(*field.literal);
  if (field.member < 0) return {Form::unsupported, field.problem};
  const Member& member = script_.members[field.member];
  const bool changes =
      (member.is_written && member.value.is_sequence()) || script_.changing.contains(field.member);
  if (!changes && !field.parameters.empty()) {
    std::vector<Term> items;
    for (const int parameter : field.parameters)
      items.push_back(saved({.type = Kind::tensor, .member = parameter}));
    Term list = emitter_.list(items, field.type);
    list.value->node()->set_attribute("member", Scalar(field.member));
    return list;
  }
  if (!changes && !holds_tensor(member.value)) return from_datum(member.value, field.type, field.member);
  SsaValue*& input = member_inputs_[field.member];
  if (!input) {
    input = add_member_input(*graph_, member,
                             changes || !member.value.is_tensor() ? field.type : member.value.type());
    method_.reads.push_back(field.member);
  }
  return input;
}

/// Each list is marked with its member until find_changed_constants has looked at it.
Term Inliner::from_datum(const Datum& value, const Type& declared, int member) {
  const Step step(*this, emitter_.location.line, emitter_.location.column);
  if (!value.is_sequence()) return value;
  const Type& type = declared.kind == Kind::optional ? declared.elements[0] : declared;
  std::vector<Term> items;
  for (const Datum& item : value.items()) {
    const bool is_listed = type.kind == Kind::tuple && items.size() < type.elements.size();
    items.push_back(from_datum(item, is_listed ? type.elements[items.size()] : element_of(type), member));
  }
  if (value.kind() == Kind::tuple) return with_type(Term::tuple(std::move(items)), type);
  Term list = emitter_.list(items, type);
  list.value->node()->set_attribute("member", Scalar(member));
  return list;
}

Term Inliner::evaluate(const Expression& expression, size_t results) {
  const Step step(*this, expression.line, expression.column);
  const std::vector<Expression>& parts = expression.parts;
  switch (expression.form) {
    case Syntax::literal: return expression.value;
    case Syntax::name:
      if (auto variable = lookup(variables_, {frame_, expression.text})) return std::move(*variable);
      return expression.text == "CONSTANTS" ? Term::object(constants_object)
                                            : Term(Form::global, expression.text);
    case Syntax::attribute: return attribute(evaluate(parts[0]), expression.text);
    case Syntax::call: return call(expression, results);
    case Syntax::subscript: return subscript(evaluate(parts[0]), parts[1]);
    case Syntax::tuple:
    case Syntax::list:
    case Syntax::dict: return display(expression, {});
    case Syntax::operation:
      if (expression.text == "-" && parts.size() == 1) return emitter_.op("aten::neg", {evaluate(parts[0])});
      fail("the operator {} is not part of the code that PyTorch saves", expression.text);
    case Syntax::absent:
    case Syntax::keyword:
    case Syntax::slice: break;
  }
  fail("expected an expression");
}

Term Inliner::evaluate_as(const Expression& expression, const Type& type) {
  const bool is_display = expression.form == Syntax::list || expression.form == Syntax::dict;
  return is_display ? display(expression, type) : with_type(evaluate(expression), type);
}

Term Inliner::display(const Expression& expression, const Type& type) {
  std::vector<Term> items;
  for (const Expression& part : expression.parts) items.push_back(evaluate(part));
  if (expression.form == Syntax::tuple) return Term::tuple(std::move(items));
  if (expression.form == Syntax::list) return emitter_.list(items, type);
  Type key = Kind::string, value = Kind::tensor;
  for (size_t i = 0; i < items.size(); i += 2) {
    key = i == 0 ? items[0].type : unify(key, items[i].type);
    value = i == 0 ? items[1].type : unify(value, items[i + 1].type);
  }
  if (value.is_tensor()) value = Kind::tensor;
  Term dict = emitter_.list({}, is_dict(type) ? type : dict_of(key, value));
  for (size_t i = 0; i < items.size(); i += 2) emitter_.op("braze::dict_set", {dict, items[i], items[i + 1]});
  return dict;
}

Term Inliner::attribute(const Term& owner, const std::string& name) {
  if (owner.form == Form::uninitialised) return Term::uninitialised({});
  if (owner.form == Form::unsupported) fail("{}", owner.text);
  if (owner.form == Form::global) {
    const Definition type = script_.code.find(owner.text);
    const Definition choice = type && type.derives_from("Enum") ? type.field(name) : Definition();
    return choice ? evaluate(choice.statement->value) : Term(Form::global, owner.text + "." + name);
  }
  if (owner.form == Form::object) {
    if (auto found = lookup(variables_, {owner.number, name})) return std::move(*found);
    const Definition type = objects_[owner.number].type;
    if (const Definition constant = type ? type.field(name) : Definition();
        constant && constant.statement->value)
      return evaluate(constant.statement->value);
    fail("{} has no attribute '{}'", type ? type.statement->name : "CONSTANTS", name);
  }
  if (const Definition type = script_.code.find(owner.type.name); type && owner.type.kind == Kind::tuple)
    if (const Definition field = type.field(name))
      return emitter_.unpack(owner,
                             type.statement->body.size())[field.statement - type.statement->body.data()];
  if (name == "value") return owner;  // An enum is its value.
  fail("cannot read the attribute '{}' of a {}", name, to_string(owner.type));
}

Term Inliner::subscript(const Term& container, const Expression& index) {
  const bool is_tuple = container.type.kind == Kind::tuple;
  const int64_t count = std::ssize(container.type.elements);
  const auto position = [&](const Term& term) {
    const int64_t value = term.constant.number().to_int();
    return value < 0 ? value + count : value;
  };
  if (index.form == Syntax::slice) {
    if (!is_tuple) fail("only a tuple can be sliced with a colon");
    const std::vector<Term> items = emitter_.unpack(container, count);
    const int64_t first =
        std::clamp<int64_t>(index.parts[0] ? position(evaluate(index.parts[0])) : 0, 0, count);
    const int64_t last =
        std::clamp(index.parts[1] ? position(evaluate(index.parts[1])) : count, first, count);
    return Term::tuple({items.begin() + first, items.begin() + last});
  }
  const Term key = evaluate(index);
  if (container.form == Form::object) {
    if (key.form != Form::constant) fail("a ModuleList or ModuleDict needs an index that is a constant");
    return attribute(container,
                     key.constant.is_number() ? to_string(key.constant.number()) : key.constant.string());
  }
  if (is_tuple && key.constant.is_number() && position(key) >= 0 && position(key) < count)
    return emitter_.unpack(container, count)[position(key)];
  return call_op("aten::__getitem__", {{container, key}}, 1);
}

Term Inliner::is_instance(const Term& value, const Expression& classes) {
  if (classes.form == Syntax::tuple) {
    Term any = Scalar(false);
    for (const Expression& part : classes.parts)
      any = emitter_.op("aten::__or__", {any, is_instance(value, part)});
    return any;
  }
  if (value.form == Form::object) return Scalar(objects_[value.number].type_name == classes.dotted());
  const Type type = classes.text == "list"    ? Type::list_of({})
                    : classes.text == "tuple" ? Type(Kind::tuple)
                                              : script_.code.type(classes);
  if (type.kind == Kind::opaque) return Scalar(false);
  if (type.kind == Kind::unknown || type.kind == Kind::optional || is_dict(type))
    fail("isinstance is not supported for this type");
  return emitter_.op("braze::isinstance", {value, Datum(to_string(type))});
}

/// `tensor.tolist()`, an element at a time.
Term Inliner::to_list(const Term& tensor, const Type& type) {
  if (type.kind != Kind::list)
    return emitter_.op(type.kind == Kind::real      ? "aten::Float"
                       : type.kind == Kind::boolean ? "aten::Bool"
                                                    : "aten::Int",
                       {tensor});
  return emitter_.map(tensor, type, [&](const Term& index) {
    return to_list(emitter_.op("aten::select", {tensor, Scalar(0), index}), type.elements[0]);
  });
}

/// The calls that take a type, or something else that is not a value.
std::optional<Term> Inliner::special_form(const Expression& expression) {
  const std::vector<Expression>& parts = expression.parts;
  const std::string& name = parts[0].text;
  if (parts[0].form != Syntax::name || variables_.contains({frame_, name})) return std::nullopt;
  if (name == "uninitialized" && parts.size() == 2) return Term::uninitialised(script_.code.type(parts[1]));
  if (name == "fork" && parts.size() == 2) return evaluate(parts[1]);
  if (parts.size() != 3) return std::nullopt;
  if (name == "isinstance") return is_instance(evaluate(parts[1]), parts[2]);
  if (name == "getattr") {
    const Term owner = evaluate(parts[1]);
    return attribute(owner, evaluate(parts[2]).constant.string());
  }
  if (name != "annotate" && name != "unchecked_cast") return std::nullopt;

  const Type type = script_.code.type(parts[1]);
  if (const Expression& inner = parts[2]; inner.form == Syntax::call &&
                                          inner.parts[0].form == Syntax::attribute &&
                                          inner.parts[0].text == "tolist")
    if (const Term tensor = evaluate(inner.parts[0].parts[0]); tensor.form == Form::value)
      return to_list(tensor, type);
  Term value = name == "annotate" ? evaluate_as(parts[2], type) : evaluate(parts[2]);
  if (name == "annotate" && value.type.is_tensor() && type.is_number())
    return emitter_.op(type.kind == Kind::integer ? "aten::IntImplicit"
                       : type.kind == Kind::real  ? "aten::FloatImplicit"
                                                  : "aten::ScalarImplicit",
                       {value});
  // Passes read the types in the graph, so a refined value is a new one.
  if (name == "unchecked_cast" && value.value && value.value->type.kind != type.kind &&
      type.kind != Kind::unknown)
    return emitter_.node("prim::unchecked_cast", {value})->add_output(type);
  return with_type(value, type);
}

Term Inliner::call(const Expression& expression, size_t results) {
  if (auto special = special_form(expression)) return std::move(*special);
  const Expression& callee = expression.parts[0];
  const bool is_attribute = callee.form == Syntax::attribute;
  const Term owner = evaluate(is_attribute ? callee.parts[0] : callee);
  Call arguments;
  for (size_t i = 1; i < expression.parts.size(); ++i) {
    const Expression& part = expression.parts[i];
    if (part.form == Syntax::keyword)
      arguments.keywords.emplace_back(part.text, evaluate(part.parts[0]));
    else
      arguments.positional.push_back(evaluate(part));
  }
  if (owner.form != Form::global)
    return call_method(owner, is_attribute ? callee.text : "forward", std::move(arguments));
  if (!is_attribute || callee.text != "__new__")
    return call_global(is_attribute ? owner.text + "." + callee.text : owner.text, std::move(arguments),
                       results);
  const Definition type = script_.code.find(owner.text);
  if (!type) fail("the class {} is not in the archive's code", owner.text);
  objects_.push_back({{}, owner.text, type});
  return Term::object(static_cast<int>(objects_.size()) - 1);
}

Term Inliner::call_global(const std::string& name, Call arguments, size_t results) {
  if (const std::string kind = op_named(name); !kind.empty())
    return call_op(kind, std::move(arguments), results);
  const Definition found = script_.code.find(name);
  if (!found) fail("the function {} is not in the archive's code", name);
  if (found.statement->form == Statement::Form::function) return call_function(found, std::move(arguments));
  if (!found.derives_from("NamedTuple") || !arguments.keywords.empty())
    fail("cannot call the class {}", name);
  Term tuple = Term::tuple(std::move(arguments.positional));
  tuple.type.name = name;
  return tuple;
}

Term Inliner::call_op(const std::string& kind, Call arguments, size_t results) {
  upgrade_call(kind, arguments);
  const std::vector<Term>& given = arguments.positional;
  Term& mode = variables_[gradient_mode];
  if (kind == "aten::is_grad_enabled") return mode;
  if (kind == "aten::set_grad_enabled" && given.size() == 1) {
    mode = given[0];
    return {};
  }
  if (!mode.constant.is_number()) fail("whether gradients are tracked here must not depend on a branch");
  emitter_.tracks_gradients = mode.constant.number().to_bool();

  if ((kind == "aten::__is__" || kind == "aten::__isnot__") && given.size() == 2) {
    const auto a = is_none(given[0]), b = is_none(given[1]);
    const bool are_objects = given[0].form == Form::object && given[1].form == Form::object;
    if (are_objects || (a && b && (*a || *b)))
      return Scalar((are_objects ? given[0].is(given[1]) : a == b) == (kind == "aten::__is__"));
  }
  if (given.empty() && kind == "aten::dict") return emitter_.list({}, dict_of(Kind::string, Kind::tensor));
  if (given.empty()) return emitter_.op(kind, std::move(arguments), results);
  if (kind == "aten::as_tensor")
    return emitter_.op(given[0].type.is_tensor() ? "aten::to" : "aten::tensor", arguments);
  if (kind == "aten::get_autocast_dtype" && given[0].constant.kind() == Kind::string)
    return Scalar(torch_code(given[0].constant.string() == "cpu" ? DType::bf16 : DType::f16));
  if (kind == "aten::wait") return given[0];
  if (kind == "prim::unchecked_unwrap_optional") return with_type(given[0], element_of(given[0].type));
  if (kind == kinds::asks_requires_grad)
    for (const auto& [member, input] : member_inputs_)
      if (const Member& asked = script_.members[member]; input == given[0].value && !is_ever_marked(*input) &&
                                                         asked.role == Role::parameter &&
                                                         !asked.is_assigned) {
        asked_parameters_.insert(input);
        return Scalar(asked.requires_grad);
      }
  if (kind == kinds::requires_grad && asked_parameters_.contains(given[0].value))
    fail("this changes the requires_grad of a parameter after asking it; later calls would not see that");
  if (kind == "aten::_nested_tensor_from_mask_left_aligned" && given.size() == 2) {
    const Term later = emitter_.op("aten::slice", {given[1], Scalar(1), Scalar(1)});
    const Term earlier = emitter_.op("aten::slice", {given[1], Scalar(1), Scalar(0), Scalar(-1)});
    return emitter_.op("aten::Bool", {emitter_.op("aten::all", {emitter_.op("aten::le", {later, earlier})})});
  }
  if (kind == "aten::detach_" && !has_one_name(given[0].value, emitter_.block) &&
      !is_argument_with_one_name(given[0].value))
    shared_detach_ = emitter_.location;
  const std::string view = resizing_view(kind);
  if (!view.empty() && !has_one_name(given[0].value, emitter_.block))
    emitter_.refuse(
        fmt::format("{} is not supported on an argument, an attribute or a tensor with other names; assign "
                    "the result of {} instead",
                    kind, view));
  Term result = emitter_.op(!view.empty()            ? view
                            : is_dict(given[0].type) ? on_dict(kind)
                                                     : kind,
                            arguments, results);
  if (kind == "aten::detach_" || !view.empty())
    for (auto& [key, variable] : variables_) rebind(variable, given[0], result);
  if (kind == "aten::items") result.type = Type::list_of(element_of(given[0].type));
  if (kind == "aten::grad") return with_type(result, Type::list_of(Type::optional_of(Kind::tensor)));
  return result;
}

Term Inliner::call_method(const Term& owner, const std::string& name, Call arguments) {
  if (owner.form == Form::uninitialised) return Term::uninitialised({});
  if (owner.form == Form::unsupported) fail("{}", owner.text);
  arguments.positional.insert(arguments.positional.begin(), owner);
  const Definition type = owner.form == Form::object ? objects_[owner.number].type : Definition();
  const Definition method = type ? type.method(name) : Definition();
  if (!method) fail("{} has no method '{}'", type ? type.statement->name : to_string(owner.type), name);
  return call_function(method, std::move(arguments));
}

Term Inliner::call_function(const Definition& function, Call arguments) {
  const Statement& definition = *function.statement;
  const std::vector<Statement>& parameters = definition.parameters;
  if (arguments.positional.size() > parameters.size())
    fail("{} takes {} arguments, but got {}", definition.name, parameters.size(),
         arguments.positional.size());
  std::map<std::string, Term> given;
  for (size_t i = 0; i < arguments.positional.size(); ++i)
    given[parameters[i].name] = arguments.positional[i];
  for (const auto& [name, value] : arguments.keywords)
    if (!std::ranges::count(parameters, name, &Statement::name) || !given.emplace(name, value).second)
      fail("{} does not take the keyword '{}' here", definition.name, name);
  for (const Statement& parameter : parameters)
    if (!given.contains(parameter.name) && !parameter.value)
      fail("{} needs the argument '{}'", definition.name, parameter.name);

  const Location caller = std::exchange(emitter_.location, function.location());
  --frame_;
  for (const Statement& parameter : parameters) {
    const auto found = given.find(parameter.name);
    Term value = found == given.end() ? evaluate(parameter.value) : found->second;
    variables_[{frame_, parameter.name}] =
        with_type(std::move(value), script_.code.type(parameter.annotation));
  }
  execute(definition.body);
  const Term result = lookup(variables_, {frame_, returned}).value_or(Term());
  variables_.erase(variables_.begin(), variables_.lower_bound({++frame_, {}}));
  emitter_.location = caller;
  return with_type(result, script_.code.type(definition.annotation));
}

}  // namespace braze::detail::torch
