#include "formats/torchscript/class_facts.h"

#include <map>
#include <optional>

namespace braze::detail::torch {
namespace {

/// Positions among an op's arguments.
struct ModeArguments {
  int mode;
  int effect;  ///< A probability, a slope or a running mean. If that is 0 or None, the mode changes nothing.
};

/// The mode that a call has built in, if it has one that matters.
std::optional<bool> literal_mode(const Expression& call) {
  static const std::map<std::string, ModeArguments> ops{
      {"dropout", {2, 1}},       {"feature_dropout", {2, 1}},
      {"alpha_dropout", {2, 1}}, {"feature_alpha_dropout", {2, 1}},
      {"rrelu", {3, 2}},         {"batch_norm", {5, 3}},
      {"instance_norm", {5, 3}}, {"lstm", {6, 5}},
      {"gru", {6, 5}},           {"rnn_tanh", {6, 5}},
      {"rnn_relu", {6, 5}},      {"native_dropout", {2, 1}}};
  const Expression& callee = call.parts[0];
  if (callee.form != Expression::Form::attribute || callee.parts[0].dotted() != "torch") return std::nullopt;
  const auto literal = [&](int position) -> const Datum* {
    const bool is_literal =
        position + 1 < std::ssize(call.parts) && call.parts[position + 1].form == Expression::Form::literal;
    return is_literal ? &call.parts[position + 1].value : nullptr;
  };
  // Attention has no mode, only a probability of dropout that its callers make 0 in evaluation.
  if (const Datum* dropout = literal(4); callee.text == "scaled_dot_product_attention" && dropout &&
                                         dropout->is_number() && dropout->number().to_bool())
    return true;
  const auto op = ops.find(callee.text.substr(0, callee.text.find_last_not_of('_') + 1));
  if (op == ops.end()) return std::nullopt;
  // A recurrent op on a packed sequence has its batch sizes as one more argument, ahead of these.
  const Datum* sixth = literal(6);
  const int shift = op->second.mode == 6 && sixth && sixth->kind() == Kind::real ? 1 : 0;
  const Datum *mode = literal(op->second.mode + shift), *effect = literal(op->second.effect + shift);
  if (!mode || mode->kind() != Kind::boolean) return std::nullopt;
  if (effect && (effect->is_none() || (effect->is_number() && !effect->number().to_bool())))
    return std::nullopt;
  return mode->number().to_bool();
}

void add_facts(const Expression& expression, const std::string& self, ClassFacts& facts) {
  if (expression.form == Expression::Form::attribute && expression.text == "training" &&
      expression.parts[0].dotted() == self)
    facts.reads_mode = true;
  if (expression.form == Expression::Form::call)
    if (const std::optional<bool> mode = literal_mode(expression))
      (*mode ? facts.always_trains : facts.never_trains) = true;
  for (const Expression& part : expression.parts) add_facts(part, self, facts);
}

void add_facts(const std::vector<Statement>& statements, const std::string& self, ClassFacts& facts) {
  for (const Statement& statement : statements) {
    const Expression& target = statement.target;
    if (statement.form == Statement::Form::assign && target.form == Expression::Form::attribute)
      (target.parts[0].dotted() == self ? facts.assigned : facts.assigned_elsewhere).insert(target.text);
    add_facts(statement.value, self, facts);
    add_facts(statement.body, self, facts);
    add_facts(statement.otherwise, self, facts);
  }
}

}  // namespace

ClassFacts facts_of(const Definition& type) {
  ClassFacts facts;
  for (const Statement& method : type.statement->body)
    if (method.form == Statement::Form::function && method.name != "__init__" && !method.parameters.empty())
      add_facts(method.body, method.parameters[0].name, facts);
  return facts;
}

}  // namespace braze::detail::torch
