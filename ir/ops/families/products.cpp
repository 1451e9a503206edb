// Matrix products. Operands reach matmul() as views, so a transposed one is not copied.

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

[[noreturn]] void cannot_multiply(Expr a, Expr b) { fail("cannot multiply {} by {}", a, b); }

Shape batch_sizes(Expr x) { return {x.sizes().begin(), x.sizes().end() - 2}; }

/// Both operands have at least two dimensions, and `batch` is what the others broadcast to.
Expr batched_product(Expr a, Expr b, const Shape& batch) {
  const int64_t rows = a.size(-2), inner = a.size(-1), columns = b.size(-1);
  const Shape sizes = joined(batch, {rows, columns});
  check_sizes(sizes);
  const int64_t count = numel(batch);
  // With one right-hand matrix, the batch is just more rows, unless lining them up would take a copy.
  const bool shares_right = numel(batch_sizes(b)) == 1;
  const auto shows_as = [&](const Shape& wanted) {
    return view_strides(a.sizes(), a.strides(), wanted).has_value();
  };
  if (shares_right && (shows_as({count * rows, inner}) || (a.rank() > 3 && !shows_as({count, rows, inner}))))
    return reshape(matmul(reshape(a, {count * rows, inner}), reshape(b, {inner, columns})), sizes);
  const auto stacked = [&](Expr x) {
    return reshape(expand(x, joined(batch, {x.size(-2), x.size(-1)})), {count, x.size(-2), x.size(-1)});
  };
  const Expr left = stacked(a), right = stacked(b);
  return reshape(matmul(left, right), sizes);
}

Expr product(Expr a, Expr b) {
  if (a.rank() == 0 || b.rank() == 0 || a.dtype() != b.dtype() || a.dtype() == DType::boolean ||
      a.size(-1) != b.size(b.rank() == 1 ? 0 : -2))
    cannot_multiply(a, b);
  if (a.rank() == 1 && b.rank() == 1) {
    const Expr left = widened(a), right = widened(b);
    return cast(sum(left * right, {0}, false), a.dtype());
  }
  if (a.rank() == 1) return squeeze(product(unsqueeze(a, 0), b), {-2});
  if (b.rank() == 1) return squeeze(product(a, unsqueeze(b, 1)), {-1});
  const std::optional<Shape> batch = broadcast_sizes(batch_sizes(a), batch_sizes(b));
  if (!batch) cannot_multiply(a, b);
  return batched_product(a, b, *batch);
}

template <int left_rank, int right_rank>
Expr ranked_product(Expr a, Expr b) {
  require_rank(a, left_rank, "the first factor");
  require_rank(b, right_rank, "the second factor");
  return left_rank == 3 ? matmul(a, b) : product(a, b);
}

/// `beta * addend + alpha * (a @ b)`. A beta of zero hides even NaN in the addend.
template <int left_rank, int right_rank>
Expr add_product(Expr addend, Expr a, Expr b, Expr beta, Expr alpha) {
  require_same_dtype(addend, a);
  const Expr multiplied = widened(ranked_product<left_rank, right_rank>(a, b));
  if (broadcast_sizes(addend.sizes(), multiplied.sizes()) != multiplied.sizes())
    fail("cannot add {} to a product of sizes {}", addend, to_string(multiplied.sizes()));
  const Expr weight = cast(beta, multiplied.dtype());
  Expr result = scaled(multiplied, cast(alpha, multiplied.dtype()));
  if (!is_constant(weight, 0)) {
    const Expr term = scaled(widened(addend), weight);
    result = result + (weight.constant() ? term : where(weight == 0, 0, term));
  }
  return contiguous(cast(result, a.dtype()));
}

Expr linear(Expr x, Expr weight, Expr bias) {
  if (weight.rank() != 1) require_rank(weight, 2, "the weight");
  const Expr result = product(x, transpose(weight, 0, -1));
  if (!bias) return result;
  require_same_dtype(x, bias);
  return contiguous(result + bias);
}

Expr outer(Expr a, Expr b) {
  require_rank(a, 1, "the first factor");
  require_rank(b, 1, "the second factor");
  return unsqueeze(a, 1) * b;
}

}  // namespace

void add_products(Registry& table) {
  table.op("aten::matmul(Tensor self, Tensor other)", product);
  table.op("aten::dot(Tensor self, Tensor tensor)", ranked_product<1, 1>);
  table.op("aten::mv(Tensor self, Tensor vec)", ranked_product<2, 1>);
  table.op("aten::mm(Tensor self, Tensor mat2)", ranked_product<2, 2>);
  table.op("aten::bmm(Tensor self, Tensor mat2)", ranked_product<3, 3>);
  table.op("aten::addmv[_](Tensor self, Tensor mat, Tensor vec, Scalar beta=1, Scalar alpha=1)",
           add_product<2, 1>);
  table.op("aten::addmm[_](Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1)",
           add_product<2, 2>);
  table.op("aten::baddbmm[_](Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar alpha=1)",
           add_product<3, 3>);
  table.op("aten::linear(Tensor input, Tensor weight, Tensor? bias=None)", linear);
  table.op("aten::outer(Tensor self, Tensor vec2)", outer);
}

}  // namespace braze::detail
