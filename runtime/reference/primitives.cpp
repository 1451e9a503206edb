#include "runtime/reference/primitives.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/builder/custom.h"
#include "ir/ops/builder/structure.h"
#include "runtime/exec/random.h"
#include "runtime/reference/arithmetic.h"
#include "runtime/reference/evaluator.h"

namespace braze::detail {
namespace reference {
namespace {

Elements one_element(Scalar value, DType dtype) {
  if (is_floating(dtype)) return Reals{value.to_double()};
  return Integers{value.to_int()};
}

Elements count_up(int64_t n) {
  Integers values(n);
  std::iota(values.begin(), values.end(), int64_t{0});
  return values;
}

template <class T>
Reals call_on_host(const HostCall& call, const std::vector<Elements>& operands) {
  Reals results(std::get<Reals>(operands[0]).size());
  std::vector<T> values(operands.size());
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<T>(std::get<Reals>(operands[k])[i]);
    call.run(&call, values.data());
    results[i] = values[0];
  }
  return results;
}

Elements pointwise(const Node& node, std::span<const Tensor> operands, const Shape& sizes) {
  std::vector<Elements> values;
  for (const Tensor& x : operands)
    values.push_back(read(x.view(sizes, broadcast_strides(x.sizes(), x.strides(), sizes))));
  if (node.is(Pointwise::custom))
    return (operands[0].dtype() == DType::f32 ? call_on_host<float> : call_on_host<double>)(host_call(node),
                                                                                            values);
  std::optional<Elements> result = compute(node.pointwise, operands[0].dtype(), std::move(values));
  if (!result) throw Error(node.string_argument(2), node.location);
  return std::move(*result);
}

Elements reduce(Reduction reduction, const Tensor& x, const Shape& dims, int64_t rows) {
  Shape order = all_dims(x.type().rank());
  std::erase_if(order, [&](int64_t dim) { return std::binary_search(dims.begin(), dims.end(), dim); });
  order.insert(order.end(), dims.begin(), dims.end());
  const Tensor reduced_last = x.view(permuted(x.sizes(), order), permuted(x.strides(), order));
  return reduce_rows(reduction, read(reduced_last), rows, rows == 0 ? 0 : x.numel() / rows);
}

Elements matmul(const Tensor& a, const Tensor& b) {
  const Shape& sizes = a.sizes();
  return multiply(std::get<Reals>(read(a)), std::get<Reals>(read(b)), sizes.size() == 3 ? sizes[0] : 1,
                  sizes[sizes.size() - 2], sizes.back(), b.sizes().back());
}

Tensor view(const Node& node, const Tensor& x) {
  if (auto window = view_window(node, {x.sizes(), x.strides()}))
    return x.view(window->sizes, window->strides, window->offset);
  return make_tensor(TensorType::contiguous(x.dtype(), node.output()->tensor().sizes), read(x));
}

Tensor concatenate(const TensorType& type, std::span<const Tensor> pieces, int64_t dim) {
  Tensor whole = Tensor::empty(type);
  int64_t start = 0;
  for (const Tensor& piece : pieces) {
    if (piece.numel() == 0) continue;
    write(whole.view(piece.sizes(), type.strides, start * type.strides[dim]), read(piece));
    start += piece.sizes()[dim];
  }
  return whole;
}

}  // namespace

Tensor run_primitive(const Node& node, std::span<const Tensor> operands, Scalar number) {
  const TensorType& type = node.output()->tensor();
  switch (node.prim) {
    case Prim::none:
    case Prim::literal: break;
    case Prim::number: return make_tensor(type, one_element(number, type.dtype));
    case Prim::random_key: return make_tensor(type, Integers{next_random_key()});
    case Prim::iota: return make_tensor(type, count_up(type.numel()));
    case Prim::pointwise: return make_tensor(type, pointwise(node, operands, type.sizes));
    case Prim::reduce:
      return make_tensor(type, reduce(node.reduction, operands[0], node.ints_argument(1), type.numel()));
    case Prim::scan: return make_tensor(type, running_sums(operands[0], node.int_argument(1)));
    case Prim::gather: return make_tensor(type, gathered(node, operands));
    case Prim::scatter:
    case Prim::scatter_add: return make_tensor(type, scattered(node, operands));
    case Prim::convolution:
      return make_tensor(type, convolve(operands[0], operands[1], ConvolutionShape::of(node), type.sizes));
    case Prim::matmul: return make_tensor(type, matmul(operands[0], operands[1]));
    case Prim::permute:
    case Prim::reshape:
    case Prim::expand:
    case Prim::slice:
    case Prim::diagonal:
    case Prim::unfold:
    case Prim::detach: return view(node, operands[0]);
    case Prim::flip: return make_tensor(type, read(operands[0], node.ints_argument(1)));
    case Prim::cat: return concatenate(type, operands, node.int_argument(operands.size()));
    case Prim::clone:
    case Prim::with_gradient: return make_tensor(type, read(operands[0]));
    case Prim::copy: write(operands[0], read(operands[1])); return operands[0];
    case Prim::empty: return Tensor::empty(type);
  }
  bug("{} is not a primitive that computes", node.kind);
}

}  // namespace reference

std::optional<Scalar> fold_pointwise(const Node& node, std::span<const Scalar> operands) {
  if (node.is(Pointwise::custom)) return std::nullopt;  // The device decides which of its forms runs.
  std::vector<reference::Elements> values;
  for (size_t i = 0; i < operands.size(); ++i)
    values.push_back(reference::one_element(operands[i], node.input(i)->tensor().dtype));
  const auto result = reference::compute(node.pointwise, node.input(0)->tensor().dtype, std::move(values));
  if (!result) return std::nullopt;
  const Scalar wide = std::visit([](const auto& elements) { return Scalar(elements[0]); }, *result);
  return wide.to(node.output()->tensor().dtype);
}

}  // namespace braze::detail
