#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph/graph.h"
#include "ir/ops/table.h"

namespace braze::detail {

/// Which row of the op table each node of a graph calls, and the kind of each value. Annotations are believed
/// as to kind (tensor, number, list), and missing ones are filled in where the ops decide them.
/// It describes the graph as it was when this was made.
class Calls {
 public:
  explicit Calls(const Graph& graph);
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  /// Null for constants, containers, control flow, and ops that are unknown or could be several things.
  const Overload* overload(const Node& node) const;
  /// Whether `node` is neither a call that has an overload, nor part of the graph's own structure.
  bool is_unknown(const Node& node) const;
  /// Whether `node` calls a tensor op, in `form`.
  bool is_tensor_op(const Node& node, Form form) const;
  /// Only the kinds in it can be trusted, not dtypes or sizes.
  const Type& type(const SsaValue* value) const { return types_[value] ? *types_[value] : value->type; }

  /// The position among the inputs of the argument that output `index` is: the destination of an in-place
  /// or `out=` form.
  std::optional<size_t> destination(const Node& node, size_t index) const;

 private:
  void visit(const Block& block);
  void visit_call(const Node& node);
  void fill_in(const SsaValue* value, const Type& type);

  const Type tensor_ = Kind::tensor, tensor_list_ = Type::list_of(tensor_), any_list_ = Type::list_of({});
  ValueTable<const Type*> types_;  ///< Null where the annotation stands.
  std::unordered_map<const Node*, Overload> overloads_;
};

}  // namespace braze::detail
