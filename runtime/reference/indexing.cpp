#include "ir/ops/builder/indexing.h"

#include "runtime/reference/arithmetic.h"

namespace braze::detail::reference {
namespace {

double plus(double a, double b) { return a + b; }
int64_t plus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

/// For each of `points`, the row-major position of the element of `x` that it means.
Integers positions(const Node& node, const Tensor& x, std::span<const Tensor> indices, const Shape& points) {
  const Shape& dims = indexed_dims(node);
  const Shape strides = contiguous_strides(x.sizes());
  Shape direct = strides;
  for (size_t dim = 0; dim < direct.size(); ++dim)
    if (x.sizes()[dim] == 1) direct[dim] = 0;
  for (const int64_t dim : dims) direct[dim] = 0;

  Integers result;
  for_each_offset(points, direct, 0, [&](int64_t offset) { result.push_back(offset); });
  for (size_t k = 0; k < dims.size(); ++k) {
    const Tensor& index = indices[k];
    const auto values = std::get<Integers>(
        read(index.view(points, broadcast_strides(index.sizes(), index.strides(), points))));
    for (size_t p = 0; p < values.size(); ++p) {
      if (values[p] < 0 || values[p] >= x.sizes()[dims[k]])
        fail_at(node.location, "{}: index out of range", node.kind);
      result[p] += values[p] * strides[dims[k]];
    }
  }
  return result;
}

}  // namespace

Elements gathered(const Node& node, std::span<const Tensor> operands) {
  const Integers from = positions(node, operands[0], operands.subspan(1), node.output()->tensor().sizes);
  return std::visit(
      [&]<class Values>(const Values& x) {
        Values result;
        for (const int64_t position : from) result.push_back(x[position]);
        return Elements(std::move(result));
      },
      read(operands[0]));
}

Elements scattered(const Node& node, std::span<const Tensor> operands) {
  const Integers to = positions(node, operands[0], operands.subspan(2), operands[1].sizes());
  Elements result = read(operands[0]);
  std::visit(
      [&]<class Values>(Values& x) {
        const auto source = std::get<Values>(read(operands[1]));
        for (size_t p = 0; p < to.size(); ++p)
          x[to[p]] = node.prim == Prim::scatter ? source[p] : plus(x[to[p]], source[p]);
      },
      result);
  return result;
}

Elements running_sums(const Tensor& x, int64_t dim) {
  const int64_t step = contiguous_strides(x.sizes())[dim], length = x.sizes()[dim];
  Elements result = read(x);
  std::visit(
      [&](auto& values) {
        for (int64_t i = 0; i < std::ssize(values); ++i)
          if (i / step % length > 0) values[i] = plus(values[i - step], values[i]);
      },
      result);
  return result;
}

}  // namespace braze::detail::reference
