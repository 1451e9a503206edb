#include "ir/ops/builder/convolution.h"

#include <algorithm>

#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/builder/windows.h"

namespace braze::detail {
namespace {

constexpr size_t shape_arguments = 6;

void require_within(const Shape& values, size_t count, int64_t least, std::string_view name) {
  const auto fits = [&](int64_t value) { return value >= least && value < int64_t{1} << 31; };
  if (values.size() != count || !std::ranges::all_of(values, fits))
    fail("needs {} values from {} to 2^31 for {}, but got {}", count, least, name, to_string(values));
}

/// A transposed convolution's result i takes input `(i + padding - k * dilation) / stride` through tap k, if
/// that is whole and in range.
Taps transposed_taps(Builder& builder, const Slide& slide, int64_t size) {
  const Expr spread =
      unsqueeze(iota(builder, slide.count) + slide.padding, 1) - iota(builder, slide.taps) * slide.dilation;
  const Expr nearest = slide.stride == 1 ? spread : apply(Pointwise::quotient, spread, slide.stride);
  const Expr position = minimum(maximum(nearest, 0), builder.parameter(size - 1, DType::i64));
  return {position, position * slide.stride == spread};
}

/// convolution_patches, for the points of a result of these sizes.
Expr patches(Expr x, const Shape& weight, const Shape& result, const ConvolutionShape& shape) {
  const int64_t axes = x.rank() - 2;
  std::vector<Slide> slides;
  std::vector<Taps> taps;
  Shape order = {0, 1};
  int64_t area = 1, points = 1;
  for (int64_t i = 0; i < axes; ++i) {
    slides.push_back({result[i + 2], weight[i + 2], shape.stride[i], shape.dilation[i], shape.padding[i]});
    if (shape.transposed) taps.push_back(transposed_taps(x.builder(), slides.back(), x.size(i + 2)));
    order.insert(order.begin() + 2 + i, 3 + 2 * i);
    order.push_back(2 + 2 * i);
    area *= weight[i + 2];
    points *= result[i + 2];
  }
  const Expr windows = (shape.transposed ? Windows(x, taps) : Windows(x, slides)).filled_with(0);
  return reshape(contiguous(permute(windows, order)),
                 {x.size(0), shape.groups, x.size(1) / shape.groups * area, points});
}

/// `matrices` are [groups, m, k], and `columns` [batch, groups, k, n].
Expr multiply_groups(Expr matrices, Expr columns) {
  const int64_t batch = columns.size(0), count = batch * columns.size(1);
  const int64_t m = matrices.size(1), k = matrices.size(2);
  // Depthwise: a product of single rows is a reduction, and needs no patches in memory.
  if (m == 1)
    return cast(sum(widened(transpose(matrices, 1, 2)) * widened(columns), {2}, true), columns.dtype());
  const Expr left = reshape(expand(matrices, {batch, columns.size(1), m, k}), {count, m, k});
  return matmul(left, reshape(columns, {count, k, columns.size(3)}));
}

/// Whether each input of a transposed convolution makes a tile of the result, and no other input adds to it.
bool makes_tiles(const Shape& weight, const ConvolutionShape& shape) {
  for (size_t i = 0; i < shape.stride.size(); ++i)
    if (shape.stride[i] != weight[i + 2] || shape.dilation[i] != 1 || shape.padding[i] != 0 ||
        shape.output_padding[i] != 0)
      return false;
  return true;
}

Expr tiles(Expr x, Expr weight, int64_t groups, const Shape& result) {
  const int64_t axes = x.rank() - 2, channels = x.size(1) / groups;
  const Expr matrices = transpose(reshape(weight, {groups, channels, weight.numel() / x.size(1)}), 1, 2);
  const Expr columns = reshape(x, {x.size(0), groups, channels, x.numel() / x.size(0) / x.size(1)});
  const Shape sizes =
      joined(spliced(weight.sizes(), 0, 2, {result[0], result[1]}), spliced(x.sizes(), 0, 2, {}));
  Shape order = {0, 1};
  for (int64_t i = 0; i < axes; ++i) order.insert(order.end(), {2 + axes + i, 2 + i});
  return reshape(permute(reshape(multiply_groups(matrices, columns), sizes), order), result);
}

/// A reshape of values alone, which never adds a copy.
Expr regrouped(Expr x, const Shape& sizes) {
  if (sizes == x.sizes()) return x;
  return x.builder().primitive(Prim::reshape, {x.value(), x.builder().constant(sizes).value()},
                               TensorType::contiguous(x.dtype(), sizes));
}

}  // namespace

ConvolutionShape ConvolutionShape::of(const Node& node) {
  const size_t first = node.operands().size();
  return {node.ints_argument(first),         node.ints_argument(first + 1), node.ints_argument(first + 2),
          node.int_argument(first + 3) != 0, node.ints_argument(first + 4), node.int_argument(first + 5)};
}

std::vector<SsaValue*> ConvolutionShape::arguments(Builder& builder) const {
  return {builder.constant(stride).value(),         builder.constant(padding).value(),
          builder.constant(dilation).value(),       builder.constant(Scalar(transposed)).value(),
          builder.constant(output_padding).value(), builder.constant(Scalar(groups)).value()};
}

Shape ConvolutionShape::result_sizes(const Shape& x, const Shape& weight) const {
  if (weight.size() < 3 || weight.size() > 5 || x.size() != weight.size())
    fail("needs an input and a weight that both have 3, 4 or 5 dimensions, but got sizes {} and {}",
         to_string(x), to_string(weight));
  const size_t axes = x.size() - 2;
  require_within(stride, axes, 1, "stride");
  require_within(padding, axes, 0, "padding");
  require_within(dilation, axes, 1, "dilation");
  require_within(output_padding, axes, 0, "output_padding");
  require_within({weight.begin() + 2, weight.end()}, axes, 1, "the kernel's sizes");
  require_within({x.begin() + 2, x.end()}, axes, 1, "the input's last sizes");
  if (groups < 1 || weight[0] < groups || weight[0] % groups != 0)
    fail("cannot divide a weight of sizes {} into {} groups", to_string(weight), groups);
  const int64_t wanted = transposed ? weight[0] : weight[1] * groups;
  if (x[1] != wanted)
    fail("needs {} input channels for a weight of sizes {} and groups={}, but the input has sizes {}", wanted,
         to_string(weight), groups, to_string(x));

  Shape sizes = {x[0], transposed ? weight[1] * groups : weight[0]};
  for (size_t i = 0; i < axes; ++i) {
    const int64_t span = (weight[i + 2] - 1) * dilation[i] + 1;
    if (transposed && output_padding[i] >= std::max(stride[i], dilation[i]))
      fail("needs an output_padding below the stride or the dilation, but got {}", to_string(output_padding));
    const int64_t room = transposed
                             ? (x[i + 2] - 1) * stride[i] - 2 * padding[i] + span - 1 + output_padding[i]
                             : x[i + 2] + 2 * padding[i] - span;
    if (room < 0)
      fail("cannot fit a weight of sizes {} with dilation {} to an input of sizes {} with padding {}",
           to_string(weight), to_string(dilation), to_string(x), to_string(padding));
    sizes.push_back((transposed ? room : room / stride[i]) + 1);
  }
  check_sizes(sizes);
  return sizes;
}

Expr convolution(Expr x, Expr weight, const ConvolutionShape& shape) {
  if (x.dtype() != weight.dtype() || x.dtype() == DType::boolean)
    fail("cannot convolve {} with {}", x, weight);
  const Shape sizes = shape.result_sizes(x.sizes(), weight.sizes());
  if (x.numel() == 0 || weight.numel() == 0) return full(x.builder(), sizes, 0, x.dtype());
  if (!is_floating(x.dtype())) return convolution_as_product(x, weight, shape);
  std::vector<SsaValue*> inputs = shape.arguments(x.builder());
  inputs.insert(inputs.begin(), {x.value(), weight.value()});
  return x.builder().primitive(Prim::convolution, inputs, TensorType::contiguous(x.dtype(), sizes));
}

Expr convolution_as_product(Expr x, Expr weight, const ConvolutionShape& shape) {
  const Shape sizes = shape.result_sizes(x.sizes(), weight.sizes());
  if (shape.transposed && makes_tiles(weight.sizes(), shape)) return tiles(x, weight, shape.groups, sizes);
  const Expr columns = patches(x, weight.sizes(), sizes, shape);
  const int64_t groups = shape.groups, inputs = x.size(1) / groups, outputs = sizes[1] / groups;
  if (shape.transposed)
    weight = transpose(reshape(weight, {groups, inputs, outputs, columns.size(2) / inputs}), 1, 2);
  return reshape(multiply_groups(reshape(weight, {groups, outputs, columns.size(2)}), columns), sizes);
}

Expr convolution_patches(Expr x, const Shape& weight, const ConvolutionShape& shape) {
  return patches(x, weight, shape.result_sizes(x.sizes(), weight), shape);
}

Expr convolution_input_gradient(Expr grad, Expr x, Expr weight, const ConvolutionShape& shape) {
  ConvolutionShape back = shape;
  back.transposed = !shape.transposed;
  for (size_t i = 0; i < shape.stride.size(); ++i) {
    const int64_t span = (weight.sizes()[i + 2] - 1) * shape.dilation[i] + 1;
    back.output_padding[i] =
        shape.transposed ? 0 : (x.sizes()[i + 2] + 2 * shape.padding[i] - span) % shape.stride[i];
  }
  // An output padding of a whole stride or more gives windows that belong to no input.
  Expr result = convolution(grad, weight, back);
  for (int64_t dim = 2; dim < x.rank(); ++dim) result = slice(result, dim, 0, x.size(dim));
  return result;
}

Expr convolution_weight_gradient(Expr grad, Expr x, Expr weight, const ConvolutionShape& shape) {
  ConvolutionShape forward = shape;
  forward.transposed = false;
  if (shape.transposed) std::swap(grad, x);
  const Expr columns = patches(x, weight.sizes(), grad.sizes(), forward);
  const int64_t batch = x.size(0), groups = shape.groups, points = columns.size(3);
  const Expr rows = reshape(grad, {batch, groups, grad.size(1) / groups, points});
  const auto across_batch = [&](Expr m) {
    return reshape(permute(m, {1, 2, 0, 3}), {groups, m.size(2), batch * points});
  };
  const Expr left = across_batch(rows), right = transpose(across_batch(columns), 1, 2);
  return reshape(matmul(left, right), weight.sizes());
}

Shape blocked_sizes(const Shape& sizes, int64_t dim, int64_t block) {
  if (block < 1 || sizes[dim] % block != 0) fail("cannot put {} channels in blocks of {}", sizes[dim], block);
  return joined(with_size(sizes, dim, sizes[dim] / block), {block});
}

Shape unblocked_sizes(Shape sizes, int64_t dim) {
  if (std::ssize(sizes) < dim + 2) fail("needs channels in blocks, but got sizes {}", to_string(sizes));
  sizes[dim] *= sizes.back();
  sizes.pop_back();
  return sizes;
}

Expr blocked(Expr x, int64_t dim, int64_t block) {
  const Shape split = blocked_sizes(x.sizes(), dim, block),
              order = order_with(x.rank() + 1, {dim + 1}, x.rank());
  if (block == 1) return regrouped(x, split);
  return permute(regrouped(x, permuted(split, inverse_permutation(order))), order);
}

Expr unblocked(Expr x, int64_t dim) {
  const Shape sizes = unblocked_sizes(x.sizes(), dim);
  return regrouped(x.size(-1) > 1 ? permute(x, order_with(x.rank(), {x.rank() - 1}, dim + 1)) : x, sizes);
}

TensorType convolution_type(const Node& node) {
  const std::span<SsaValue* const> operands = node.operands();
  const bool is_library = operands.size() == 4 || operands.size() == 5;
  if ((!is_library && operands.size() != 2) ||
      node.inputs().size() != operands.size() + shape_arguments + (is_library ? 2 : 0))
    fail("has the wrong number of inputs");
  const TensorType& x = operands[0]->tensor();
  for (const SsaValue* operand : operands)
    if (!is_floating(x.dtype) || operand->tensor().dtype != x.dtype)
      fail("needs operands of one floating dtype");
  const Shape sizes = ConvolutionShape::of(node).result_sizes(
      is_library ? unblocked_sizes(x.sizes, 1) : x.sizes, operands[1]->tensor().sizes);
  if (!is_library) return {x.dtype, sizes};
  const Shape result = blocked_sizes(sizes, 1, node.int_argument(operands.size() + shape_arguments));
  for (size_t i = 2; i < operands.size(); ++i)
    if (operands[i]->tensor().sizes != (i < 4 ? Shape{sizes[1]} : result))
      fail("has operands whose sizes do not fit");
  return {x.dtype, result};
}

}  // namespace braze::detail
