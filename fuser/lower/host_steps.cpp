#include "fuser/lower/host_steps.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/derivative_node.h"
#include "ir/ops/inner_gradients.h"
#include "ir/ops/table.h"

namespace braze::detail {
namespace {

/// Whether a tensor is certainly a new object in each trip of the loop whose body is `body`.
bool is_made_in(const SsaValue* tensor, const Block& body) {
  while (tensor->node() && tensor->node()->kind == kinds::requires_grad && !tensor->node()->inputs().empty())
    tensor = tensor->node()->input(0);
  const Block* block = tensor->block();
  while (block != &body && block->owner()) block = block->owner()->block();
  const auto overload = block == &body && tensor->node() ? find_overload(*tensor->node()) : std::nullopt;
  if (!overload || !overload->row->define || overload->form != Form::functional) return false;
  return overload->row->effect == Effect::fresh || tensor->node()->kind == "aten::detach" ||
         tensor->node()->kind == kinds::no_grad;
}

/// `body` is that of the innermost loop around the node, or null.
bool needs_history(const Node& node, const Block* body) {
  if (node.kind == kinds::asks_requires_grad || is_derivative(node)) return true;
  if (is_gradient(node)) {
    const Node* list =
        node.kind == kinds::autograd && node.inputs().size() > 1 ? node.input(1)->node() : nullptr;
    return !body || !list || list->kind != kinds::list_construct ||
           !std::ranges::all_of(list->inputs(),
                                [&](const SsaValue* input) { return is_made_in(input, *body); });
  }
  const auto in_block = [&](const Block& block, const Block* around) {
    return std::ranges::any_of(block.nodes(),
                               [&](const Node& inner) { return needs_history(inner, around); });
  };
  if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph"))
    return in_block(**subgraph, nullptr);
  return std::ranges::any_of(node.blocks(), [&](const auto& block) {
    return in_block(*block, node.kind == kinds::loop ? block.get() : body);
  });
}

bool has_no_effect(const Block& block) {
  return std::ranges::all_of(block.nodes(), [](const Node& node) {
    if (node.kind == kinds::branch)
      return has_no_effect(*node.blocks()[0]) && has_no_effect(*node.blocks()[1]);
    if (node.kind == kinds::constant || node.kind == kinds::list_construct) return true;
    const auto overload = find_overload(node);
    if (!overload || overload->form != Form::functional || overload->row->is_random) return false;
    const Effect effect = overload->row->effect;
    return effect == Effect::fresh || effect == Effect::view || effect == Effect::holds;
  });
}

/// The assertion right after `branch` that fails on the constant which `arm` gives, as in `assert a and b`.
std::optional<Assertion> assertion_failed_by(const Node& branch, const Block& arm) {
  const Node* next = branch.next();
  if (branch.output_count() != 1 || next->kind != kinds::branch || next->input(0) != branch.output())
    return std::nullopt;
  const Node* source = arm.outputs()[0]->node();
  const Scalar* given =
      source && source->kind == kinds::constant ? source->attribute<Scalar>("value") : nullptr;
  const std::optional<Assertion> assertion = given ? assertion_in(*next) : std::nullopt;
  return assertion && assertion->holds_if != given->to_bool() ? assertion : std::nullopt;
}

bool only_asserted(const SsaValue& condition) {
  return std::ranges::all_of(condition.uses(), [](const Use& use) {
    const Node& user = *use.user;
    if (user.kind == "aten::__not__" && user.output_count() == 1) return only_asserted(*user.output());
    const Node* branch = user.kind == kinds::block_end ? user.block()->owner() : &user;
    if (!branch || branch->kind != kinds::branch) return false;
    return (branch == &user && assertion_in(user)) || only_decides_assertions(*branch);
  });
}

}  // namespace

const Node* last_node_with_history(const Graph& graph) {
  if (!tracks_gradients(graph) && !has_derivative(graph)) return nullptr;
  for (const Node& node : graph.nodes() | std::views::reverse)
    if (needs_history(node, nullptr)) return &node;
  return nullptr;
}

const Node* raise_in(const Block& block) {
  const auto found = std::ranges::find(block.nodes(), kinds::raise, &Node::kind);
  return found == block.nodes().end() ? nullptr : &*found;
}

std::optional<Assertion> assertion_in(const Node& branch) {
  for (const bool holds_if : {true, false}) {
    const Block& failing = *branch.blocks()[holds_if ? 1 : 0];
    if (auto later = assertion_failed_by(branch, failing))
      return Assertion{later->raise, holds_if, later->message};
    const Node* raise = raise_in(failing);
    if (!raise) continue;
    std::string message;
    for (const SsaValue* part : raise->inputs() | std::views::reverse)
      if (const auto* text = part->node() ? part->node()->attribute<std::string>("value") : nullptr)
        message += (message.empty() ? "" : ": ") + *text;
    return Assertion{raise, holds_if, message.empty() ? "the graph raised an exception" : message};
  }
  return std::nullopt;
}

bool only_decides_assertions(const Node& branch) {
  return branch.output_count() == 1 && branch.output()->type.kind == Kind::boolean &&
         has_no_effect(*branch.blocks()[0]) && has_no_effect(*branch.blocks()[1]) &&
         only_asserted(*branch.output());
}

}  // namespace braze::detail
