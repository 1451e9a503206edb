#pragma once

#include <string_view>

#include "ir/graph/graph.h"

// PyTorch's default dtype is a setting of the process. It is the dtype of a factory that is given none, and
// of floating results that come from integers. Here each op carries its own, as the attribute
// `default_dtype="Double"`, so that graphs made under different settings can be joined.

namespace braze::detail {

inline constexpr std::string_view default_dtype_attribute = "default_dtype";

/// The default dtype that `node` runs under: float32 if it has no mark. Throws a located Error for a mark
/// that names no floating dtype.
DType default_dtype_of(const Node& node);

/// Marks `node` to run under `dtype`. Throws an Error unless that is floating.
void set_default_dtype(Node& node, DType dtype);
/// Marks every tensor op that has no mark yet, in blocks and subgraphs too.
void set_default_dtype(Graph& graph, DType dtype);
/// Gives `to` the mark of `from`, if that has one.
void copy_default_dtype(const Node& from, Node& to);

}  // namespace braze::detail
