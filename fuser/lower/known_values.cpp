#include "fuser/lower/known_values.h"

namespace braze::detail {
namespace {

Symbol::Cell cell_of(std::optional<Scalar> value) {
  return value ? std::make_shared<std::optional<Scalar>>(value) : nullptr;
}

}  // namespace

Scalar Symbol::item() const {
  const std::optional<Scalar> value = known();
  if (!value) throw UnknownData{};
  return *value;
}

std::vector<Symbol::Cell> follow_values(const Expansion& op, bool inputs_fixed, const ConstantFolder& fold) {
  ValueTable<Symbol::Cell> cells(op.graph);
  for (size_t i = 0; i < op.tensors.size(); ++i)
    cells[op.graph.input(i)] = static_cast<const Symbol&>(*op.tensors[i]).cell;
  const auto known = [&](const SsaValue* value) { return cells[value] ? *cells[value] : std::nullopt; };

  std::vector<Scalar> operands;
  for (const Node& node : op.graph.nodes()) {
    if (node.prim == Prim::none) continue;
    Symbol::Cell& result = cells[node.output()];
    if (is_view(node.prim)) {
      result = cells[node.input(0)];
    } else if (node.prim == Prim::copy) {
      const Symbol::Cell& written = cells[node.input(0)];
      if (written && node.input(0)->tensor().numel() > 0) *written = known(node.input(1));
    } else if (!inputs_fixed || node.output()->tensor().numel() != 1) {
      continue;
    } else if (node.prim == Prim::literal) {
      result = cell_of(node.attribute<HostTensor>("value")->get(0));
    } else if (node.prim == Prim::clone || node.prim == Prim::with_gradient) {
      result = cell_of(known(node.input(0)));
    } else if (node.prim == Prim::pointwise) {
      operands.clear();
      for (const SsaValue* operand : node.operands())
        if (const auto value = known(operand)) operands.push_back(*value);
      if (operands.size() == node.operands().size()) result = cell_of(fold(node, operands));
    }
  }
  std::vector<Symbol::Cell> results;
  for (const SsaValue* output : op.graph.outputs()) results.push_back(cells[output]);
  return results;
}

}  // namespace braze::detail
