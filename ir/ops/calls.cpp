#include "ir/ops/calls.h"

#include <algorithm>

#include "ir/graph/walk.h"

namespace braze::detail {

Calls::Calls(const Graph& graph) : types_(graph) {
  for (const SsaValue* input : graph.inputs()) fill_in(input, tensor_);
  visit(graph);
}

const Overload* Calls::overload(const Node& node) const {
  const auto found = overloads_.find(&node);
  return found == overloads_.end() ? nullptr : &found->second;
}

bool Calls::is_unknown(const Node& node) const {
  return node.blocks().empty() ? !overload(node) && calls_op(node) : !is_branch(node) && !is_loop(node);
}

bool Calls::is_tensor_op(const Node& node, Form form) const {
  const Overload* call = overload(node);
  return call && call->row->define && call->form == form;
}

std::optional<size_t> Calls::destination(const Node& node, size_t index) const {
  if (is_tensor_op(node, Form::in_place)) return 0;
  if (is_tensor_op(node, Form::out)) return node.inputs().size() - node.output_count() + index;
  return std::nullopt;
}

void Calls::fill_in(const SsaValue* value, const Type& type) {
  if (value->type.kind == Kind::unknown) types_[value] = &type;
}

void Calls::visit(const Block& block) {
  for (const Node& node : block.nodes()) {
    for (const auto& inner : node.blocks()) {
      if (is_loop(node))
        for (size_t i = 0; i < node.output_count(); ++i) {
          fill_in(inner->input(i + 1), type(node.input(i + 2)));
          fill_in(node.output(i), type(node.input(i + 2)));
        }
      visit(*inner);
    }

    if (is_branch(node)) {
      for (size_t i = 0; i < node.output_count(); ++i) {
        const Type& first = type(node.blocks()[0]->outputs()[i]);
        if (first.kind == type(node.blocks()[1]->outputs()[i]).kind) fill_in(node.output(i), first);
      }
    } else if (node.kind == kinds::list_construct) {
      const bool tensors = !node.inputs().empty() && type(node.input(0)).is_tensor();
      fill_in(node.output(), tensors ? tensor_list_ : any_list_);
    } else if (node.kind == kinds::list_unpack) {
      if (type(node.input(0)).kind == Kind::list)
        for (const SsaValue* output : node.outputs()) fill_in(output, type(node.input(0)).elements.at(0));
    } else if (node.blocks().empty() && node.kind != kinds::constant) {
      visit_call(node);
    }
  }
}

void Calls::visit_call(const Node& node) {
  std::vector<const Type*> arguments;
  for (const SsaValue* input : node.inputs()) arguments.push_back(&type(input));
  const std::optional<Overload> found = find_overload(node.kind, arguments);
  if (!found || node.output_count() != found->row->results) return;

  if (found->row->define) {
    // The table takes a value of unknown kind for a tensor, but it may be a number or a list.
    const auto is_host_op = [](const Overload& other) { return !other.row->define; };
    if (std::ranges::none_of(arguments, &Type::is_tensor) &&
        std::ranges::any_of(overloads_named(node.kind), is_host_op))
      return;
    for (const SsaValue* output : node.outputs())
      types_[output] = found->row->returns_list ? &tensor_list_ : &tensor_;
  }
  overloads_.emplace(&node, *found);
}

}  // namespace braze::detail
