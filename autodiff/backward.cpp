#include "autodiff/backward.h"

#include "ir/ops/builder/math.h"
#include "ir/ops/table.h"

namespace braze::detail {
namespace {

/// A graph from a file does not say which nodes are primitives, so each goes through the op table.
SsaValue* replay(const Node& node, Builder& builder, ValueMap& map) {
  if (node.kind == kinds::constant) {
    SsaValue* copy = builder.copy(node, {}).value();
    if (const auto* tensor = node.attribute<HostTensor>("value")) {
      copy->node()->prim = Prim::literal;
      copy->type = tensor->type();
    }
    return copy;
  }
  std::vector<Expr> arguments;
  for (const SsaValue* input : node.inputs()) arguments.push_back(builder.wrap(map[input]));
  return call(builder, node.kind, arguments).value();
}

}  // namespace

std::vector<Expr> apply_backward(const Node& node, const std::vector<Expr>& operands, Expr result,
                                 Expr grad) {
  const Graph* backward =
      node.inputs().back()->node()->attribute<std::shared_ptr<const Graph>>("Subgraph")->get();
  std::vector<Expr> arguments(operands.begin() + 1, operands.end());
  arguments.insert(arguments.end(), {result, grad});
  if (backward->input_count() != arguments.size() || backward->outputs().size() + 1 != operands.size())
    fail_at(node.location, "this custom gradient is not for {} operands", operands.size() - 1);

  ValueMap map(*backward);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& type = backward->input(i)->tensor();
    if (type.dtype != arguments[i].dtype() || type.sizes != arguments[i].sizes())
      fail_at(node.location, "this custom gradient was made for {}, not {}", to_string(type),
              to_string(arguments[i].type()));
    map[backward->input(i)] = arguments[i].value();
  }
  Builder& builder = result.builder();
  for (const Node& step : backward->nodes()) {
    if (step.output_count() != 1 || !step.blocks().empty())
      fail_at(node.location, "a custom gradient cannot have {}", step.kind);
    map[step.output()] = replay(step, builder, map);
  }

  std::vector<Expr> gradients{grad};
  for (const SsaValue* output : backward->outputs()) {
    const Expr found = builder.wrap(map[output]), operand = operands[gradients.size()];
    if (found.is_tensor() && found.sizes() != operand.sizes())
      fail_at(node.location, "this custom gradient gives {} for {}", to_string(found.type()),
              to_string(operand.type()));
    gradients.push_back(found.is_tensor() ? cast(found, operand.dtype()) : Expr());
  }
  return gradients;
}

}  // namespace braze::detail
