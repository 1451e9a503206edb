#include "ir/ops/default_dtype.h"

#include <algorithm>

#include "ir/ops/table.h"

namespace braze::detail {
namespace {

bool has_default_dtype(const Node& node) {
  return std::ranges::any_of(node.attributes,
                             [](const auto& entry) { return entry.first == default_dtype_attribute; });
}

/// Whether some overload of this name gives tensors.
bool names_tensor_op(const std::string& kind) {
  return std::ranges::any_of(overloads_named(kind), [](const Overload& it) { return bool(it.row->define); });
}

void mark_unmarked_ops(Block& block, DType dtype) {
  for (Node& node : block.nodes()) {
    for (const auto& inner : node.blocks()) mark_unmarked_ops(*inner, dtype);
    if (const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph")) {
      std::unique_ptr<Graph> copy = copy_graph(**subgraph);  // Other graphs may share it.
      mark_unmarked_ops(*copy, dtype);
      node.set_attribute("Subgraph", std::shared_ptr<const Graph>(std::move(copy)));
    } else if (names_tensor_op(node.kind) && !has_default_dtype(node)) {
      set_default_dtype(node, dtype);
    }
  }
}

void require_floating_default(DType dtype) {
  if (!is_floating(dtype)) fail("the default dtype must be floating, but got {}", text_name(dtype));
}

}  // namespace

DType default_dtype_of(const Node& node) {
  if (!has_default_dtype(node)) return DType::f32;
  const auto* name = node.attribute<std::string>(default_dtype_attribute);
  const std::optional<DType> dtype = name ? dtype_from_text_name(*name) : std::nullopt;
  if (!dtype || !is_floating(*dtype))
    fail_at(node.location, R"({} needs a {} of "Float", "Double", "Half" or "BFloat16")", node.kind,
            default_dtype_attribute);
  return *dtype;
}

void set_default_dtype(Node& node, DType dtype) {
  require_floating_default(dtype);
  node.set_attribute(default_dtype_attribute, std::string(text_name(dtype)));
}

void set_default_dtype(Graph& graph, DType dtype) {
  require_floating_default(dtype);
  mark_unmarked_ops(graph, dtype);
}

void copy_default_dtype(const Node& from, Node& to) {
  if (has_default_dtype(from)) set_default_dtype(to, default_dtype_of(from));
}

}  // namespace braze::detail
