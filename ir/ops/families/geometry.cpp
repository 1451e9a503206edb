// Distances, angles and products of vectors, and the determinants of small matrices.

#include <algorithm>
#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

Expr cosine_similarity(Expr a, Expr b, int64_t dim, Expr eps) {
  const DType dtype = promote(a.dtype(), b.dtype());
  require_domain(dtype, floats);
  const std::optional<Shape> sizes = broadcast_sizes(a.sizes(), b.sizes());
  if (!sizes) fail("cannot broadcast {} with {}", a, b);
  const auto unit = [&](Expr x) {
    x = expand(cast(x, compute_dtype(dtype)), *sizes);
    const Expr norm = guarded_sqrt(sum(square(x), {dim}, true));
    return x / with_gradient(maximum(norm, cast(eps, norm.dtype())), norm);
  };
  const Expr first = unit(a), second = unit(b);
  return cast(sum(first * second, {dim}, false), dtype);
}

/// From each row of `a` to each row of `b`.
Expr all_distances(Expr a, Expr b, double order) {
  require_same_dtype(a, b);
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1) || order < 0)
    fail("cannot measure distances of order {} from {} to {}", order, a, b);
  const Expr from = unsqueeze(widened(a), -2), to = unsqueeze(widened(b), -3);
  const Expr difference = from - to;
  Expr distance = call("aten::linalg_vector_norm", difference, order, Shape{-1}, true);
  if (std::isinf(order)) {
    // Unlike a norm, cdist gives the whole gradient to each of several largest differences.
    const Expr magnitude = abs(difference);
    distance = with_gradient(distance, sum(where(magnitude == distance, magnitude, 0), {-1}, true));
  }
  return contiguous(cast(squeeze(distance, {-1}), a.dtype()));
}

/// Without a dimension, along the first of size 3.
Expr cross(Expr a, Expr b, std::optional<int64_t> given) {
  require_same_dtype(a, b);
  require_domain(a.dtype(), numbers);
  const int64_t dim = given.value_or(std::ranges::find(a.sizes(), 3) - a.sizes().begin());
  if (a.rank() != b.rank() || dim >= a.rank() || a.size(dim) != 3 || b.size(dim) != 3)
    fail("needs vectors of 3 elements, but got {} and {}", a, b);
  const auto term = [&](int64_t i, int64_t j) {
    const Expr left = widened(slice(a, dim, i, i + 1));
    return left * widened(slice(b, dim, j, j + 1));
  };
  const auto component = [&](int64_t i, int64_t j) {
    const Expr first = term(i, j);
    return first - term(j, i);
  };
  return cast(cat({component(1, 2), component(2, 0), component(0, 1)}, dim), a.dtype());
}

Expr dot_along(Expr a, Expr b, int64_t dim) {
  require_same_dtype(a, b);
  require_domain(a.dtype(), floats);
  return sum(a * b, {dim}, false);
}

/// Enough for the volume of a periodic cell, or the Jacobian of a map of space.
Expr determinant(Expr x) {
  require_domain(x.dtype(), floats);
  if (x.rank() < 2 || x.size(-1) != x.size(-2) || x.size(-1) < 1 || x.size(-1) > 3)
    fail("is supported only for square matrices of 1 to 3 rows, but got {}", x);
  const Expr wide = widened(x), top = select(wide, -2, 0);
  if (x.size(-1) == 1) return select(select(x, -1, 0), -1, 0);
  const Expr second = select(wide, -2, 1);
  const Expr cofactors = x.size(-1) == 2 ? cat({slice(second, -1, 1, 2), -slice(second, -1, 0, 1)}, -1)
                                         : cross(second, select(wide, -2, 2), -1);
  return cast(dot_along(top, cofactors, -1), x.dtype());
}

/// What torch.nn.Bilinear calls.
Expr bilinear(Expr a, Expr b, Expr weight, Expr bias) {
  require_rank(weight, 3, "the weight");
  if (a.rank() == 0 || a.rank() != b.rank() || a.size(-1) != weight.size(1) || b.size(-1) != weight.size(2))
    fail("cannot combine {} and {} by {}", a, b, weight);
  const Shape sizes = spliced(a.sizes(), a.rank() - 1, 1, {weight.size(0), weight.size(1)});
  const Expr rows = reshape(weight, {weight.size(0) * weight.size(1), weight.size(2)});
  const Expr partial = reshape(call("aten::linear", b, rows), sizes);
  const Expr result = dot_along(partial, unsqueeze(a, -2), -1);
  return contiguous(bias ? result + bias : result);
}

/// What export decomposes torch.nn.Bilinear into.
Expr trilinear(const Args& args) {
  Expr product;
  for (size_t i = 0; i < 3; ++i) {
    Expr factor = widened(args[i]);
    const auto added = args.get<Shape>(i + 3);
    Shape dims = wrap_dims(added, factor.rank() + std::ssize(added));
    std::ranges::sort(dims);
    for (const int64_t dim : dims) factor = unsqueeze(factor, dim);
    product = product ? product * factor : factor;
  }
  return contiguous(cast(sum(product, args.get<Shape>(6), false), args[0].dtype()));
}

}  // namespace

void add_geometry(Registry& table) {
  table.op("aten::cosine_similarity(Tensor x1, Tensor x2, int dim=1, Scalar eps=1e-08)", cosine_similarity);
  table.op("aten::dist(Tensor self, Tensor other, float p=2)", [](Expr a, Expr b, double order) {
    return call("aten::linalg_vector_norm", a - b, order, Shape(), false);
  });
  table.op("aten::pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-06, bool keepdim=False)",
           [](Expr a, Expr b, double order, double eps, bool keepdim) {
             const Expr difference = a - b + a.builder().parameter(eps);
             return call("aten::linalg_vector_norm", difference, order, Shape{-1}, keepdim);
           });
  table.op("aten::cdist(Tensor x1, Tensor x2, float p=2, Any compute_mode=None)", all_distances);
  table.alias("aten::_cdist_forward", "aten::cdist");
  table.op("aten::cross(Tensor self, Tensor other, int? dim=None)", cross);
  table.op("aten::linalg_cross(Tensor self, Tensor other, int dim=-1)", cross);
  table.op("aten::linalg_vecdot(Tensor x, Tensor y, int dim=-1)", dot_along);
  table.alias("aten::vdot", "aten::dot");
  table.op("aten::linalg_det(Tensor A)", determinant);
  table.alias("aten::det", "aten::linalg_det");
  table.op("aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None)", bilinear);
  table.op(
      "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] "
      "sumdim, int unroll_dim=1)",
      trilinear);
}

}  // namespace braze::detail
