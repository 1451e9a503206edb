#include "fuser/lower/symbol.h"

namespace braze::detail {
namespace {

Symbol::Cell cell_of(std::optional<Scalar> value) {
  return value ? std::make_shared<std::optional<Scalar>>(value) : nullptr;
}

std::optional<Datum> constant_leaf(const SsaValue* value) {
  const Node* node = value->node();
  if (!node || node->kind != kinds::constant || node->attribute<Elided>("value")) return std::nullopt;
  return symbolic_constant(*node);
}

}  // namespace

Scalar Symbol::item() const {
  const std::optional<Scalar> value = known();
  if (!value) throw UnknownData{};
  return *value;
}

Datum make_symbol(const TensorType& type, SsaValue* value) {
  auto symbol = std::make_shared<Symbol>();
  symbol->layout = type;
  symbol->value = value;
  return Datum(std::move(symbol));
}

Datum symbolic_constant(const Node& constant) {
  return constant_datum(constant, [&](const HostTensor& tensor) {
    Datum result = make_symbol(tensor.type(), constant.output());
    if (tensor.type().numel() == 1) symbol_of(result).cell = cell_of(tensor.get(0));
    symbol_of(result).number = was_python_number(constant);
    return result;
  });
}

std::optional<Datum> constant_of(const SsaValue* value) {
  if (!value->node() || value->node()->kind != kinds::list_construct) return constant_leaf(value);
  std::vector<Datum> items;
  for (const SsaValue* element : value->node()->inputs()) {
    const std::optional<Datum> item = constant_leaf(element);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return Datum::list(std::move(items));
}

std::vector<Datum> symbolic_results(const Expansion& op, const ConstantFolder* fold) {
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
    } else if (!fold || node.output()->tensor().numel() != 1) {
      continue;
    } else if (node.prim == Prim::literal) {
      result = cell_of(node.attribute<HostTensor>("value")->get(0));
    } else if (traits(node.prim).category == Category::duplicate) {
      result = cell_of(known(node.input(0)));
    } else if (node.prim == Prim::pointwise) {
      operands.clear();
      for (const SsaValue* operand : node.operands())
        if (const auto value = known(operand)) operands.push_back(*value);
      if (operands.size() == node.operands().size()) result = cell_of((*fold)(node, operands));
    }
  }
  std::vector<Datum> results;
  for (const SsaValue* output : op.graph.outputs())
    symbol_of(results.emplace_back(make_symbol(output->tensor()))).cell = cells[output];
  return results;
}

}  // namespace braze::detail
