#pragma once

#include <optional>

#include "ir/ops/builder/structure.h"

namespace braze::detail {

/// Makes explicit the copies that grouping cannot choose to avoid. Afterwards each matrix product reads
/// memory in a layout that BLAS takes, no cat has many pieces, and each Prim::copy has a source of its own
/// that a kernel computes.
void prepare_for_grouping(Graph& graph);

/// Puts a contiguous clone between `user` and its input `index`.
void interpose_clone(Node& user, size_t index);

/// Where a value lies in the memory of its root, if its views can all be taken by strides.
std::optional<Window> stored_window(SsaValue* value);

/// The window of a matrix, or of a batch of them, with the strides that BLAS needs on dimensions of size 1;
/// nothing if BLAS cannot read it.
std::optional<Window> blas_window(SsaValue* matrix);

/// Memory that kernels will fill.
Expr empty(Builder& builder, const TensorType& type);

/// Replaces a cat by memory that each piece is stored in.
void assemble_in_memory(Node& cat);

}  // namespace braze::detail
