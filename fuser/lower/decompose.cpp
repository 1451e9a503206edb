#include "fuser/lower/decompose.h"

#include <unordered_set>

#include "ir/ops/default_dtype.h"
#include "ir/ops/table.h"

namespace braze::detail {
namespace {

/// Definitions fold what Expr::constant shows them, which must stop once the graph has written there.
/// `seen` has the views that were written before, so that a long chain is followed once.
void forget_value(SsaValue* destination, std::unordered_set<const SsaValue*>& seen) {
  while (is_view(destination->prim()) && seen.insert(destination).second)
    destination = destination->node()->input(0);
  if (destination->prim() != Prim::literal) return;
  destination->node()->set_attribute("parameter", Scalar(1));
  destination->node()->set_attribute("number", Scalar(0));
}

}  // namespace

std::unique_ptr<Graph> decompose(const Graph& specialised) {
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  std::unordered_set<const SsaValue*> written_views;
  ValueMap map(specialised);
  for (const SsaValue* input : specialised.inputs()) map[input] = copy_input(*input, *graph);

  std::vector<Expr> arguments, results;
  int calls = 0;
  for (const Node& node : specialised.nodes()) {
    const int first_new = graph->id_limit();
    // An unpacking always follows the call that made its list.
    if (node.kind != kinds::list_unpack) {
      const auto overload = node.kind == kinds::constant ? std::nullopt : find_overload(node);
      if (!overload || !overload->row->define) {
        Node* copy = copy_node(node, *graph, map);
        if (copy->attribute<HostTensor>("value")) copy->prim = Prim::literal;
        continue;
      }
      arguments.clear();
      for (const SsaValue* input : node.inputs()) arguments.push_back(builder.wrap(map[input]));
      builder.location = node.location;
      builder.location.call = ++calls;
      builder.default_dtype = default_dtype_of(node);
      results = emit(builder, *overload, arguments);
      for (size_t i = 0; i < arguments.size(); ++i)
        if (overload->writes(i, arguments.size())) forget_value(arguments[i].value(), written_views);
      if (overload->row->returns_list) continue;
    }
    for (size_t i = 0; i < node.output_count(); ++i) {
      SsaValue* value = map[node.output(i)] = results.at(i).value();
      if (value->id() >= first_new || value->name.empty()) value->name = node.output(i)->name;
    }
  }
  for (const SsaValue* output : specialised.outputs()) graph->add_output(map[output]);
  return graph;
}

}  // namespace braze::detail
