// The indexing primitives as graph text spells them, and running sums and products.

#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// Tensors, and then a list of dimensions. Text can say anything, so its indices are checked.
template <Prim prim>
Expr spelled_out(const Args& args) {
  const size_t first = is_scatter(prim) ? 2 : 1;
  size_t tensors = 0;
  while (tensors < args.size() && args[tensors].is_tensor()) ++tensors;
  if (tensors <= first || tensors + 1 != args.size() || !args[tensors])
    fail("needs at least {} tensors and then a list of dimensions", first + 1);
  const auto dims = args.get<Shape>(tensors);
  if (dims.size() != tensors - first) fail("needs an index for each of the dimensions {}", to_string(dims));
  std::vector<Expr> indices;
  for (size_t k = 0; k < dims.size(); ++k)
    indices.push_back(checked_index(args[first + k], args[0], dims[k], false, args.row().name));
  if (prim == Prim::gather) return gather(args[0], indices, dims);
  return (prim == Prim::scatter ? scatter : scatter_add)(args[0], args[1], indices, dims);
}

/// The operand of a running sum or product. Integers are widened unless there is a dtype or a destination.
Expr terms_of(const Args& args) {
  const DType fallback = args.destination ? args.destination.dtype() : total_dtype(args[0]);
  return cast(args[0], args.get<std::optional<DType>>(2).value_or(fallback));
}

Expr running_sum(const Args& args) { return cumsum(terms_of(args), args.get<int64_t>(1)); }

/// Each round doubles the number of factors, so nothing is divided and zeros have the right gradient.
Expr products_by_doubling(Expr x, int64_t dim) {
  for (int64_t reach = 1, size = x.size(dim); reach < size; reach *= 2) {
    const Expr ones = full(x.builder(), slice(x, dim, 0, reach).sizes(), 1, x.dtype());
    x = x * cat({ones, slice(x, dim, 0, size - reach)}, dim);
  }
  return x;
}

/// Running products, in which each round joins runs in pairs, the second taking the last product of the
/// first. Neighbouring products then round alike, so a factor of at most 1 never gives a larger one.
Expr products_in_order(Expr x, int64_t dim) {
  const Expr position = positions(x, dim);
  for (int64_t run = 1; run < x.size(dim); run *= 2) {
    const Expr length = x.builder().literal(run, DType::i64), is_second = (position & length) != 0;
    const Expr last_of_first = (position & ~(length - 1)) - 1;
    x = x * where(is_second, gather(x, {where(is_second, last_of_first, 0)}, {dim}), 1);
  }
  return x;
}

/// For a whole `exponent` of up to twice the largest that a double has.
Expr times_power_of_two(Expr x, Expr exponent) {
  const Expr first = floor(exponent / 2);
  return x * apply(Pointwise::exp2, first) * apply(Pointwise::exp2, exponent - first);
}

/// Doubling multiplies runs of factors that do not start at the first, and those may overflow where no result
/// does. So each factor is scaled by the power of two that keeps the running product near 1, which keeps
/// every run near 1 too, and the results are scaled back. Floats are multiplied in float64, as on PyTorch's
/// CPU.
Expr floating_products(Expr factors, int64_t dim) {
  constexpr double grid = 0x1p20;  // Logarithms on this grid have exact sums, in any order.
  const Expr x = cast(factors, DType::f64), magnitude = abs(detach(x));
  const Expr is_ordinary = (magnitude > 0) & (magnitude < HUGE_VAL);
  const Expr own = round(apply(Pointwise::log2, where(is_ordinary, magnitude, 1)) * grid) / grid;
  const Expr total = cumsum(own, dim), exponent = round(total);
  const Expr scaled = times_power_of_two(x, round(total - own) - exponent);
  Expr products = products_by_doubling(scaled, dim);
  // In any other dtype, the order of the multiplications is lost in the final rounding.
  if (factors.dtype() == DType::f64 && x.rank() > 0)
    products = with_gradient(products_in_order(detach(scaled), (dim + x.rank()) % x.rank()), products);
  // Beyond this a result is 0 or infinite anyway, and a zero must not meet an infinite scale.
  const double limit = factors.dtype() == DType::f64 ? 2000 : 900;
  return times_power_of_two(products, minimum(maximum(exponent, -limit), limit));
}

Expr running_product(const Args& args) {
  const Expr x = terms_of(args);
  const auto dim = args.get<int64_t>(1);
  return contiguous(
      cast(is_floating(x.dtype()) ? floating_products(x, dim) : products_by_doubling(x, dim), x.dtype()));
}

}  // namespace

void add_indexing(Registry& table) {
  table.op("braze::gather(Any... self_indices_and_dims)", spelled_out<Prim::gather>);
  table.op("braze::scatter(Any... self_source_indices_and_dims)", spelled_out<Prim::scatter>);
  table.op("braze::scatter_add(Any... self_source_indices_and_dims)", spelled_out<Prim::scatter_add>);
  table.op("aten::cumsum[_](Tensor self, int dim, int? dtype=None)", running_sum);
  table.op("aten::cumprod[_](Tensor self, int dim, int? dtype=None)", running_product);
}

}  // namespace braze::detail
