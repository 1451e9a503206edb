#include "formats/torchscript/inliner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "formats/torch/static_types.h"
#include "ir/base/limits.h"
#include "ir/base/located.h"
#include "ir/graph/guard.h"
#include "ir/graph/walk.h"
#include "ir/ops/alias_analysis.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail::torch {
namespace {

using Form = Term::Form;

/// Unlike an unsupported construct, this is an error even in a branch that may never run.
class TooLarge : public Error {
  using Error::Error;
};

bool can_be_placed(const Term& term) {
  return term.form != Form::object && term.form != Form::global && term.form != Form::unsupported &&
         std::ranges::all_of(term.items, can_be_placed);
}

std::optional<Datum> constant_of(const Expression& expression) {
  if (expression.form == Expression::Form::literal) return expression.value;
  if (expression.form != Expression::Form::list && expression.form != Expression::Form::tuple)
    return std::nullopt;
  std::vector<Datum> items;
  for (const Expression& part : expression.parts) {
    const std::optional<Datum> item = constant_of(part);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return expression.form == Expression::Form::list ? Datum::list(items) : Datum::tuple(items);
}

}  // namespace

Inliner::Step::Step(Inliner& inliner, int line, int column)
    : inliner_(inliner),
      line_(std::exchange(inliner.emitter_.location.line, line)),
      column_(std::exchange(inliner.emitter_.location.column, column)) {
  const Location& here = inliner.emitter_.location;
  if (inliner.depth_ == limits::inlining_depth)
    throw TooLarge("calls are nested too deeply here, or a function calls itself", here);
  if (++inliner.steps_ > limits::inlining_steps)
    throw TooLarge(fmt::format("inlining takes more than {} steps", limits::inlining_steps), here);
  ++inliner.depth_;
}

Inliner::Step::~Step() {
  --inliner_.depth_;
  inliner_.emitter_.location.line = line_;
  inliner_.emitter_.location.column = column_;
}

Method Inliner::run(int object, const Definition& method) && {
  emitter_.location = graph_->end().location = method.location();
  variables_[gradient_mode] = Scalar(true);
  located_at(method.location(), [&] {
    Call arguments{{Term::object(object)}};
    const std::vector<Statement>& parameters = method.statement->parameters;
    for (size_t i = 1; i < parameters.size(); ++i) {
      SsaValue* input = graph_->add_input(script_.code.type(parameters[i].annotation), parameters[i].name);
      input->declared = std::make_unique<Location>(Definition{&parameters[i], method.source}.location());
      arguments.positional.emplace_back(input);
      method_.defaults.push_back(constant_of(parameters[i].value));
    }
    graph_->add_output(emitter_.place(call_function(method, std::move(arguments))));
    for (const auto& [key, value] : variables_) {
      if (key == gradient_mode || key.first >= std::ssize(script_.objects)) continue;
      const auto field = objects_[key.first].fields.find(key.second);
      if (field == objects_[key.first].fields.end() || field->second.member < 0)
        fail("cannot assign to '{}' of a saved object, which is not a tensor, a number or a container",
             key.second);
      Term typed = value;
      if (typed.type.kind == Kind::unknown) typed.type = field->second.type;
      graph_->add_output(emitter_.node(kinds::kept, {typed})->add_output(typed.type));
      method_.assigns.push_back(field->second.member);
      script_.changing.insert(field->second.member);
    }
  });
  find_changed_constants();
  if (tracks_gradients(*graph_) || asks_about_gradients(*graph_)) mark_trained_members();
  refuse_gradients_past_detach();
  emitter_.finish();
  method_.graph = graph_;
  return std::move(method_);
}

/// So that the model's own code sees which tensors require a gradient, as it does in PyTorch.
void Inliner::mark_trained_members() {
  // The shared constants are at the top, and new ones go in front of them.
  Node* const first =
      &*std::ranges::find_if(graph_->nodes(), [](const Node& node) { return node.kind != kinds::constant; });
  const auto mark = [&](std::string_view kind, SsaValue* input, const Term& argument) {
    Node* made = graph_->insert(kind, first);
    made->location = graph_->end().location;
    made->add_input(input);
    made->add_input(emitter_.place(argument));
    return made;
  };
  const AliasAnalysis aliases(*graph_);
  std::set<int> changed_lists;
  for (const auto& [position, input] : member_inputs_)
    if (aliases.may_change(Kind::list, input)) changed_lists.insert(position);
  for (const auto& [position, input] : member_inputs_) {
    const Member& member = script_.members[position];
    if (input->type.is_tensor())
      mark(kinds::saved_requires_grad, input, Scalar(member.requires_grad))->add_output(input->type);
    if ((member.is_assigned || changed_lists.contains(position)) && may_hold(Kind::tensor, input->type))
      mark(kinds::from_earlier_call, input, Datum(member.name));
  }
}

/// The values are right either way, so only gradients are refused: the method's own, or its caller's.
void Inliner::refuse_gradients_past_detach() {
  if (!shared_detach_) return;
  const std::string why =
      "detach_() is called on a tensor that may have other names, which would keep their gradient; "
      "assign the result of detach() instead";
  if (tracks_gradients(*graph_)) fail_at(*shared_detach_, "{}", why);
  Guards(*graph_).against_gradients(why, *shared_detach_);
}

void Inliner::find_changed_constants() {
  const AliasAnalysis aliases(*graph_);
  for (Node* node : all_nodes(*graph_)) {
    const Scalar* member = node->attribute<Scalar>("member");
    if (!member) continue;
    if (aliases.may_change(Kind::list, node->output()))
      script_.changing.insert(static_cast<int>(member->to_int()));
    node->attributes.clear();
  }
}

void Inliner::execute(const std::vector<Statement>& statements) {
  for (const Statement& statement : statements) {
    const Step step(*this, statement.line, statement.column);
    located_at(emitter_.location, [&] {
      if (variables_.contains({frame_, returned})) fail("'return' must be the last statement of a function");
      execute(statement);
    });
  }
}

void Inliner::execute(const Statement& statement) {
  switch (statement.form) {
    case Statement::Form::evaluate: evaluate(statement.value); return;
    case Statement::Form::assign: return assign(statement);
    case Statement::Form::give: {
      Term result = evaluate(statement.value);
      variables_[{frame_, returned}] = std::move(result);
      return;
    }
    case Statement::Form::remove: {
      const std::vector<Expression>& parts = statement.target.parts;
      if (statement.target.form != Expression::Form::subscript) fail("'del' needs a subscript");
      call_op("aten::Delete", {{evaluate(parts[0]), evaluate(parts[1])}}, 1);
      return;
    }
    case Statement::Form::branch: return branch(statement);
    case Statement::Form::for_loop:
    case Statement::Form::while_loop: return loop(statement);
    case Statement::Form::with: return with(statement);
    case Statement::Form::function: return fork(statement);
    case Statement::Form::type: fail("a class cannot be defined in a function");
  }
}

/// Library code is full of branches that never run, so what cannot be followed fails only if it is reached.
void Inliner::execute_guarded(const std::vector<Statement>& statements) {
  Block* const block = emitter_.block;
  const Location location = emitter_.location;
  const int frame = frame_;
  Variables before = variables_;
  steps_ += std::ssize(before) / 16;
  try {
    execute(statements);
    if (variables_.contains({frame_, returned})) fail("'return' must be the last statement of a function");
  } catch (const TooLarge&) {
    throw;
  } catch (const Error& error) {
    while (!block->nodes().empty()) block->nodes().back().destroy();
    emitter_.block = block;
    emitter_.location = error.located() ? error.location() : location;
    emitter_.refuse(error.message());
    emitter_.location = location;
    frame_ = frame;
    variables_ = std::move(before);
  }
}

void Inliner::assign(const Statement& statement) {
  const Expression& target = statement.target;
  if (!statement.value) return;
  if (statement.annotation)
    return assign(target, evaluate_as(statement.value, script_.code.type(statement.annotation)));
  const bool takes_results = target.form == Expression::Form::tuple && !target.trailing_comma;
  assign(target, evaluate(statement.value, takes_results ? std::max<size_t>(target.parts.size(), 1) : 1));
}

void Inliner::assign(const Expression& target, Term value) {
  if (target.form == Expression::Form::name) {
    if (value.value && value.value->name.empty() && !target.text.starts_with('_'))
      value.value->name = target.text;
    variables_[{frame_, target.text}] = std::move(value);
  } else if (target.form == Expression::Form::attribute) {
    const Term owner = evaluate(target.parts[0]);
    if (owner.form != Form::object) fail("cannot assign to '{}', which is not an object's", target.text);
    variables_[{owner.number, target.text}] = std::move(value);
  } else if (target.form == Expression::Form::subscript) {
    call_op("aten::_set_item", {{evaluate(target.parts[0]), evaluate(target.parts[1]), value}}, 1);
  } else if (target.form == Expression::Form::tuple) {
    std::vector<Term> items = emitter_.unpack(value, target.parts.size());
    for (size_t i = 0; i < items.size(); ++i) assign(target.parts[i], std::move(items[i]));
  } else {
    fail("cannot assign to this");
  }
}

void Inliner::branch(const Statement& statement) {
  const Term condition = evaluate(statement.value);
  if (condition.constant.is_number())
    return execute(condition.constant.number().to_bool() ? statement.body : statement.otherwise);

  Block* const outer = emitter_.block;
  Node& node = *emitter_.node(kinds::branch, {condition});
  const Variables before = variables_;
  const size_t first_object = objects_.size();
  std::vector<Arm> arms;
  for (const auto* statements : {&statement.body, &statement.otherwise}) {
    emitter_.block = node.add_block();
    execute_guarded(*statements);
    arms.push_back({emitter_.block, std::exchange(variables_, before), first_object});
  }
  std::set<Key> keys;
  for (const Arm& arm : arms)
    for (const auto& entry : arm.variables) keys.insert(entry.first);
  for (const Key& key : keys) {
    std::vector<Term> terms;
    for (const Arm& arm : arms) {
      emitter_.block = arm.block;
      terms.push_back(lookup(arm.variables, key).value_or(Term::uninitialised({})));
    }
    Term merged = merge(node, terms[0], terms[1], arms[0], arms[1]);
    if (merged.value && merged.value->node() == &node && !key.second.starts_with('_'))
      merged.value->name = key.second;
    variables_[key] = std::move(merged);
  }
  emitter_.block = outer;
}

Term Inliner::merge(Node& branch, const Term& a, const Term& b, const Arm& first, const Arm& second) {
  const Step step(*this, emitter_.location.line, emitter_.location.column);
  if (a.is(b)) return a;
  const bool only_a = b.form == Form::uninitialised, only_b = a.form == Form::uninitialised;
  const Term& set = only_b ? b : a;
  if ((only_a || only_b) && set.form != Form::value && set.form != Form::tuple) return set;

  if (set.form == Form::tuple &&
      (only_a || only_b || (b.form == a.form && a.items.size() == b.items.size()))) {
    std::vector<Term> items;
    for (size_t i = 0; i < set.items.size(); ++i)
      items.push_back(merge(branch, only_b ? a : a.items[i], only_a ? b : b.items[i], first, second));
    Term tuple = Term::tuple(std::move(items));
    tuple.type.name = set.type.name;
    return tuple;
  }
  // Two objects that the branch itself made become one, whose attributes depend on the condition.
  if (a.form == Form::object && b.form == Form::object &&
      std::min(a.number, b.number) >= first.first_object &&
      objects_[a.number].type_name == objects_[b.number].type_name) {
    const auto both = static_cast<int>(objects_.size());
    objects_.push_back(Object(objects_[a.number]));
    for (const auto& [key, value] : first.variables)
      if (const auto other = second.variables.find({b.number, key.second});
          key.first == a.number && other != second.variables.end())
        variables_[{both, key.second}] = merge(branch, value, other->second, first, second);
    return Term::object(both);
  }
  if (!can_be_placed(a) || !can_be_placed(b))
    return {Form::unsupported, "which object this is depends on a branch, which is not supported"};

  const Type type = only_a || only_b ? set.type : unify(a.type, b.type);
  for (const auto& [arm, term] : {std::pair(&first, &a), std::pair(&second, &b)}) {
    emitter_.block = arm->block;
    arm->block->add_output(
        emitter_.place(term->form == Form::uninitialised ? Term::uninitialised(type) : *term));
  }
  return branch.add_output(type);
}

/// The only function within a function is the one that the next line forks. It runs at once, and its name
/// stands for its result.
void Inliner::fork(const Statement& function) {
  for (auto at = variables_.lower_bound({frame_, {}}); at != variables_.end() && at->first.first == frame_;
       ++at, ++steps_)
    variables_[{frame_ - 1, at->first.second}] = at->second;
  Term result = call_function({&function, emitter_.location.source}, {});
  variables_[{frame_, function.name}] = std::move(result);
}

/// Whether the code takes a module from a ModuleList by its position.
bool Inliner::indexes_modules(const std::vector<Statement>& statements) {
  return std::ranges::any_of(statements, [&](const Statement& statement) {
    return (statement.value.form == Expression::Form::subscript && statement.annotation &&
            script_.code.type(statement.annotation).kind == Kind::opaque) ||
           indexes_modules(statement.body) || indexes_modules(statement.otherwise);
  });
}

void Inliner::loop(const Statement& statement) {
  const Expression& header = statement.value;
  const bool counts = statement.form == Statement::Form::for_loop;
  if (counts && (header.form != Expression::Form::call || header.parts[0].dotted() != "range" ||
                 header.parts.size() != 2))
    fail("a for loop must be over range(n)");
  const Term trips = counts ? evaluate(header.parts[1]) : Scalar(std::numeric_limits<int64_t>::max());
  if (counts && trips.constant.is_number() && indexes_modules(statement.body)) {
    for (int64_t trip = 0; trip < trips.constant.number().to_int(); ++trip) {
      assign(statement.target, Scalar(trip));
      execute(statement.body);
    }
    return;
  }
  std::map<Key, Type> carried;
  while (!try_loop(statement, trips, carried)) continue;
}

/// What a loop carries is only known once its body has been followed. If that is more than `carried`, this
/// adds to it, undoes the rest of what it did, and gives false.
bool Inliner::try_loop(const Statement& statement, const Term& trips, std::map<Key, Type>& carried) {
  const bool counts = statement.form == Statement::Form::for_loop;
  const Expression& header = statement.value;
  Block* const outer = emitter_.block;
  const Node* const last_before = outer->nodes().empty() ? nullptr : &outer->nodes().back();
  const Variables start = variables_;
  const size_t first_object = objects_.size();

  std::vector<Term> inputs{trips, counts ? Scalar(true) : evaluate(header)};
  for (const auto& entry : carried) inputs.push_back(lookup(variables_, entry.first).value());
  Node& node = *emitter_.node(kinds::loop, inputs);
  Block* const body = emitter_.block = node.add_block();
  SsaValue* const trip = body->add_input(Kind::integer);
  for (const auto& [key, type] : carried) variables_[key] = body->add_input(type, key.second);
  const Variables entering = variables_;
  if (counts) assign(statement.target, trip);
  execute_guarded(statement.body);
  body->add_output(emitter_.place(counts ? Scalar(true) : evaluate(header)));

  bool is_settled = true;
  for (const auto& [key, after] : variables_) {
    if (key.first >= 0 && key.first >= first_object) continue;
    const std::optional<Term> before = lookup(entering, key);
    if (!before || before->is(after)) continue;
    if (!can_be_placed(*before) || !can_be_placed(after))
      fail("'{}' is a different object on each trip of a loop, which is not supported", key.second);
    const Type type = after.form == Form::uninitialised ? before->type : unify(before->type, after.type);
    const auto [entry, is_new] = carried.emplace(key, type);
    is_settled &= !is_new && std::exchange(entry->second, type) == type;
  }
  if (is_settled)
    for (const auto& entry : carried) body->add_output(emitter_.place(variables_.at(entry.first)));
  emitter_.block = outer;
  variables_ = start;
  if (!is_settled) {
    // Shared constants are at the top of the graph, and stay.
    const auto is_shared = [](const Node& made) {
      return made.kind == kinds::constant && !made.location.source;
    };
    while (!outer->nodes().empty() && &outer->nodes().back() != last_before &&
           !is_shared(outer->nodes().back()))
      outer->nodes().back().destroy();
    return false;
  }
  for (const auto& [key, type] : carried) {
    variables_[key] = node.add_output(type);
    variables_[key].value->name = key.second;
  }
  return true;
}

/// The saved class of `torch.autocast` does nothing: PyTorch's executor knows it by name, and adds the casts.
void Inliner::refuse_autocast(const Term& manager) {
  if (manager.form != Form::object) return;
  const std::string& name = objects_[manager.number].type_name;
  if (!name.starts_with("__torch__.torch.") || !name.ends_with(".autocast")) return;
  const Term is_off = emitter_.op("aten::__not__", {attribute(manager, "_enabled")});
  const std::string why =
      "autocast is not supported in scripted code; trace the model, which records the casts";
  if (is_off.is(Scalar(false))) return emitter_.refuse(why);
  emitter_.require(is_off, Datum(why));
}

void Inliner::with(const Statement& statement) {
  const Term manager = evaluate(statement.value);
  refuse_autocast(manager);
  Term entered = call_method(manager, "__enter__", {});
  if (statement.target) assign(statement.target, std::move(entered));
  execute(statement.body);
  call_method(manager, "__exit__", {std::vector<Term>(3)});
}

}  // namespace braze::detail::torch
