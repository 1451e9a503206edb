// The diagonals of matrices.

#include <algorithm>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// The order of dimensions that has these two last.
Shape matrices_last(int64_t rank, int64_t rows, int64_t columns) {
  rows = wrap_dim(rows, rank);
  columns = wrap_dim(columns, rank);
  if (rows == columns) fail("needs two different dimensions, but got {} twice", rows);
  return order_with(rank, {rows, columns}, rank - 2);
}

Expr diagonal(Expr self, int64_t offset, int64_t dim1, int64_t dim2) {
  const Expr x = permute(self, matrices_last(self.rank(), dim1, dim2));
  offset = std::clamp(offset, -x.size(-2), x.size(-1));
  const int64_t top = std::max<int64_t>(-offset, 0), left = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(x.size(-2) - top, x.size(-1) - left);
  return main_diagonal(slice(slice(x, -2, top, top + length), -1, left, left + length));
}

Expr diag_embed(Expr self, int64_t offset, int64_t dim1, int64_t dim2) {
  if (self.rank() == 0) fail("cannot be applied to a 0-dim tensor");
  const Shape order = matrices_last(self.rank() + 1, dim1, dim2);
  Builder& builder = self.builder();
  constexpr int64_t largest_offset = int64_t{1} << 40;  // Its square is too large for any tensor.
  Shape sizes = self.sizes();
  sizes.back() = std::abs(std::clamp(offset, -largest_offset, largest_offset));
  const Expr margin = full(builder, sizes, 0, self.dtype());
  const Expr columns = unsqueeze(offset > 0 ? cat({margin, self}, -1) : cat({self, margin}, -1), -2);
  const Expr column = iota(builder, columns.size(-1));
  const Expr matrices = where(column - unsqueeze(column, 1) == builder.parameter(offset, DType::i64), columns,
                              builder.literal(0, self.dtype()));
  return contiguous(permute(matrices, inverse_permutation(order)));
}

Expr diag(Expr x, int64_t offset) {
  if (x.rank() == 1) return diag_embed(x, offset, 0, 1);
  require_rank(x, 2, "input");
  return diagonal(x, offset, 0, 1);
}

Expr trace(Expr x) {
  require_rank(x, 2, "input");
  return sum(cast(diagonal(x, 0, 0, 1), total_dtype(x)), {0}, false);
}

}  // namespace

void add_diagonals(Registry& table) {
  table.view("aten::diagonal(Tensor self, int offset=0, int dim1=0, int dim2=1)", diagonal);
  table.view("aten::linalg_diagonal(Tensor A, int offset=0, int dim1=-2, int dim2=-1)", diagonal);
  table.op("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1)", diag_embed);
  table.op("aten::diag(Tensor self, int diagonal=0)", diag);
  table.op("aten::trace(Tensor self)", trace);
}

}  // namespace braze::detail
