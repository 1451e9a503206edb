#include "fuser/passes/add_relu.h"

#include "fuser/passes/match.h"
#include "fuser/passes/rule_set.h"
#include "ir/graph/walk.h"
#include "ir/ops/calls.h"

namespace braze::detail {
namespace {

void add_form(RuleSet& rules, std::string_view add, std::string_view relu, std::string_view fused,
              std::string_view arguments) {
  rules.add_rule(fmt::format("graph({0}):\n  %sum = {1}({0})\n  %result = {2}(%sum)\n  return (%result)",
                             arguments, add, relu),
                 fmt::format("graph({0}):\n  %result = {1}({0})\n  return (%result)", arguments, fused),
                 // aten::add also joins numbers and lists.
                 [](PatternMatch& match) { return match.is_tensor("a") && match.is_tensor("sum"); });
}

const RuleSet& rules() {
  static const RuleSet forms = [] {
    RuleSet all;
    add_form(all, "aten::add", "aten::relu", "aten::_add_relu", "%a, %b, %alpha");
    add_form(all, "aten::add", "aten::relu_", "aten::_add_relu", "%a, %b, %alpha");
    add_form(all, "aten::add_", "aten::relu_", "aten::_add_relu_", "%a, %b, %alpha");
    add_form(all, "aten::add", "aten::relu_", "aten::_add_relu", "%a, %b, %alpha, %out");
    return all;
  }();
  return forms;
}

/// `a.add_(b); a.relu_()` drops the add's result and names the destination again. The two are one tensor, and
/// the rules need the form in which the add feeds the relu.
void connect_statements(Graph& graph) {
  const Calls calls(graph);
  Node* previous = nullptr;
  for (Node* node : all_nodes(graph)) {
    if (node->kind == "aten::relu_" && calls.is_tensor_op(*node, Form::in_place) && previous &&
        previous->block() == node->block() &&
        (previous->kind == "aten::add_" || previous->kind == "aten::add")) {
      const std::optional<size_t> destination = calls.destination(*previous, 0);
      if (destination && previous->input(*destination) == node->input(0) &&
          previous->output()->uses().empty())
        node->set_input(0, previous->output());
    }
    if (node->kind != kinds::constant) previous = node;
  }
}

}  // namespace

bool fuse_add_relu(Graph& graph) {
  connect_statements(graph);
  return rules().run(graph);
}

}  // namespace braze::detail
