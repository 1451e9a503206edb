#include "fuser/lower/layouts.h"

#include <algorithm>
#include <unordered_set>

#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

using Values = std::unordered_set<const SsaValue*>;

/// The values that a reader of the text may not take to be in row-major order.
Values reordered_values(const Graph& graph) {
  Values reordered;
  const auto is_strided = [](const SsaValue* value) {
    return value->type.is_tensor() && !value->tensor().is_contiguous();
  };
  for (const SsaValue* input : graph.inputs())
    if (is_strided(input)) reordered.insert(input);
  for (const Node& node : graph.nodes()) {
    const bool inherits =
        node.prim == Prim::permute || node.kind == kinds::group ||
        std::ranges::any_of(node.inputs(), [&](const SsaValue* input) { return reordered.contains(input); });
    for (const SsaValue* output : node.outputs())
      if (inherits || (!is_view(node.prim) && is_strided(output))) reordered.insert(output);
  }
  return reordered;
}

SsaValue* memory_of(SsaValue* value) {
  value = view_root(value);
  while (value->prim() == Prim::copy) value = view_root(value->node()->input(0));
  return value;
}

/// The tensors that are written to, or that several results view.
std::vector<SsaValue*> shared_memory(const Graph& graph) {
  std::vector<SsaValue*> shared;
  for (const Node& node : graph.nodes())
    if (node.prim == Prim::copy) shared.push_back(memory_of(node.input(0)));
  Values returned;
  for (SsaValue* output : graph.outputs())
    if (output->type.is_tensor() && !returned.insert(memory_of(output)).second)
      shared.push_back(memory_of(output));
  return shared;
}

}  // namespace

void state_layouts(Graph& graph) {
  Values unstated = reordered_values(graph);
  Builder builder(graph);
  for (SsaValue* memory : shared_memory(graph)) {
    if (!memory->node() || memory->tensor().rank() < 2 || !unstated.erase(memory)) continue;
    Node* node = graph.insert("braze::laid_out", memory->node()->next());
    node->location = memory->node()->location;
    memory->replace_all_uses_with(node->add_output(memory->type));
    node->add_input(memory);
    builder.insert_before(node);
    node->add_input(builder.constant(memory->tensor().strides).value());
  }
}

}  // namespace braze::detail
