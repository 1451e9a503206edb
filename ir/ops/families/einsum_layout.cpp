#include "ir/ops/families/einsum_layout.h"

#include <algorithm>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

/// A sum is contiguous.
void sum_away(TensorType& x, const Shape& dims) {
  const auto is_present = [&](int64_t dim) { return x.sizes[dim] != 1; };
  if (std::ranges::none_of(dims, is_present)) return;
  for (const int64_t dim : dims) x.sizes[dim] = 1;
  x.strides = contiguous_strides(x.sizes);
}

/// A batched matrix product has the dimensions of both factors outermost, then the rows, and then the
/// columns. The factors change places if that leaves the rows and columns in the order of their labels.
TensorType contracted_layout(const TensorType& a, const TensorType& b, const Shape& summed) {
  Shape sizes = broadcast_sizes(a.sizes, b.sizes).value();
  for (const int64_t dim : summed) sizes[dim] = 1;
  check_sizes(sizes);
  if (summed.empty()) {
    return {a.dtype, sizes,
            strides_like(sizes, {broadcast_strides(a.sizes, a.strides, sizes),
                                 broadcast_strides(b.sizes, b.strides, sizes)})};
  }
  Shape order, rows, columns;
  for (const int64_t dim : all_dims(a.rank())) {
    if (!std::ranges::binary_search(summed, dim))
      (a.sizes[dim] == 1 ? columns : b.sizes[dim] == 1 ? rows : order).push_back(dim);
  }
  if (!rows.empty() && !columns.empty() && columns.back() < rows.front()) std::swap(rows, columns);
  for (const Shape& part : {rows, summed, columns}) order.insert(order.end(), part.begin(), part.end());
  return {a.dtype, sizes, permuted(contiguous_strides(permuted(sizes, order)), inverse_permutation(order))};
}

TensorType take_operand(std::vector<TensorType>& operands, int64_t index) {
  TensorType taken = std::move(operands[index]);
  operands.erase(operands.begin() + index);
  return taken;
}

}  // namespace

Shape einsum_strides(std::vector<TensorType> operands, int64_t rank, const std::optional<Shape>& path) {
  if (path && path->size() != 2 * (operands.size() - 1))
    fail("needs a path of {} pairs, but got {}", operands.size() - 1, to_string(*path));
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const int64_t first = path ? std::min((*path)[step], (*path)[step + 1]) : 0;
    const int64_t second = path ? std::max((*path)[step], (*path)[step + 1]) : 1;
    if (first < 0 || first == second || second >= std::ssize(operands))
      fail("cannot contract operands {} and {} of {}", first, second, operands.size());
    TensorType b = take_operand(operands, second), a = take_operand(operands, first);
    Shape shared, alone;
    for (int64_t dim = rank; dim < a.rank(); ++dim)
      if (std::ranges::all_of(operands, [&](const TensorType& other) { return other.sizes[dim] == 1; }))
        (a.sizes[dim] != 1 && b.sizes[dim] != 1 ? shared : alone).push_back(dim);
    sum_away(a, alone);
    sum_away(b, alone);
    operands.insert(path ? operands.end() : operands.begin(), contracted_layout(a, b, shared));
  }
  operands[0].strides.resize(rank);
  return operands[0].strides;
}

}  // namespace braze::detail
