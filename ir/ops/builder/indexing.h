#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/ops/builder/expr.h"

// Reading and writing through indices, and running sums, on Expr. ir/graph/primitive_rows.def says which
// element an index means. Here `dims` may come in any order and count from the end, and there is an index for
// each: an i64 tensor of the rank of `x`, known to be in range. Bad arguments throw an Error without a
// location.

namespace braze::detail {

/// An integer `index` as an i64 that is safe for dimension `dim` of `x`. If `from_end`, a negative one counts
/// from the end. One out of range becomes 0, with a fault that names `op`.
Expr checked_index(Expr index, Expr x, int64_t dim, bool from_end, std::string_view op);
/// Whether `node` is a check that runs for every element, used or not, as that of checked_index does.
bool is_required_check(const Node& node);

/// The elements of `x` that the indices mean, as a contiguous tensor.
Expr gather(Expr x, const std::vector<Expr>& indices, const Shape& dims);
/// `x` with `source` at the elements that the indices mean; of several for one element, the last in row-major
/// order. `source` has the dtype of `x`, and broadcasts to the sizes that gather would give.
Expr scatter(Expr x, Expr source, const std::vector<Expr>& indices, const Shape& dims);
/// `x` with `source` added to the elements that the indices mean. For bools, adding is `or`.
Expr scatter_add(Expr x, Expr source, const std::vector<Expr>& indices, const Shape& dims);

/// `x` with `windows` in place of what the unfold primitive `view` shows of it, or if `adds`, added to that.
Expr scatter_windows(const Node& view, Expr x, Expr windows, bool adds);

/// The running sums along `dim`, in the dtype of `x`; halves accumulate in float.
Expr cumsum(Expr x, int64_t dim);

/// The sizes of the points that indices of these sizes span in a tensor of sizes `x`, if they broadcast.
std::optional<Shape> indexed_sizes(const Shape& x, const std::vector<Shape>& indices, const Shape& dims);

/// The indices of a gather or a scatter, and their dimensions.
std::span<SsaValue* const> indices_of(const Node& node);
const Shape& indexed_dims(const Node& node);

}  // namespace braze::detail
