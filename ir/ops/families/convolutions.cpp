// The surface forms of convolution.

#include "ir/ops/builder/convolution.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// Whether PyTorch's CPU gives a convolution of volumes to oneDNN. Its own kernels for those give contiguous
/// results.
bool is_for_library(Expr x, Expr weight, const ConvolutionShape& shape) {
  constexpr int64_t most_elements = 20480;
  return x.dtype() != DType::f64 && (shape.groups > 1 || (weight.size(-1) > 3 && weight.size(-2) > 3) ||
                                     x.size(0) > 1 || x.numel() > most_elements);
}

/// Channels last if the batch `x` or the weight has them so. PyTorch first makes a batch of signals
/// contiguous.
Shape result_strides(Expr x, Expr weight, const ConvolutionShape& shape, const Shape& sizes) {
  const int64_t axes = weight.rank() - 2;
  if (axes == 3 && !is_for_library(x, weight, shape)) return contiguous_strides(sizes);
  const Shape strides = suggested_strides(x.type(), sizes, axes);
  const bool follows_input = (axes > 1 || x.type().is_contiguous()) && strides != contiguous_strides(sizes);
  return follows_input ? strides : suggested_strides(weight.type(), sizes, axes);
}

/// The arguments that the op has, by name. `padding` is left to the caller.
ConvolutionShape shape_of(const Args& args, int64_t axes, bool transposed) {
  const auto list = [&](std::string_view name) { return for_each_axis(args.find<Shape>(name), axes, name); };
  return {.stride = list("stride"),
          .dilation = list("dilation"),
          .transposed = transposed,
          .output_padding = transposed ? list("output_padding") : Shape(axes, 0),
          .groups = args.find<int64_t>("groups")};
}

/// Sets the padding that `mode` names. Where it is uneven, gives `x` with the odd element added.
Expr pad_by_name(Expr x, Expr weight, const std::string& mode, ConvolutionShape& shape) {
  const int64_t axes = weight.rank() - 2;
  shape.padding.assign(axes, 0);
  if (mode == "valid") return x;
  if (mode != "same") fail("needs a padding of 'same' or 'valid', but got '{}'", mode);
  if (shape.stride != Shape(axes, 1))
    fail("cannot pad to the same size with a stride of {}", to_string(shape.stride));
  for (int64_t i = 0; i < axes; ++i) {
    check_sizes({shape.dilation[i], weight.size(i + 2)});
    const int64_t total = shape.dilation[i] * (weight.size(i + 2) - 1);
    shape.padding[i] = total / 2;
    if (total % 2 != 0) x = cat({x, zeros_like(slice(x, i - axes, 0, 1))}, i - axes);
  }
  return x;
}

/// `axes` is 0 for the ops that take it from the weight, and say whether they are transposed.
template <int axes, bool transposed = false>
Expr convolve(const Args& args) {
  const Expr input = args[0], weight = args[1], bias = args.find<Expr>("bias");
  if (axes > 0) require_rank(weight, axes + 2, "the weight");
  if (weight.rank() < 3) fail("needs a weight of 3 dimensions or more, but got {}", weight);
  const Expr batch = input.rank() + 1 == weight.rank() ? unsqueeze(input, 0) : input;
  require_rank(batch, weight.rank(), "the input");
  ConvolutionShape shape = shape_of(args, weight.rank() - 2, transposed || args.find<bool>("transposed"));
  Expr x = batch;
  if (args.find<Expr>("padding").value()->type.kind == Kind::string)
    x = pad_by_name(x, weight, args.find<std::string>("padding"), shape);
  else
    shape.padding = for_each_axis(args.find<Shape>("padding"), weight.rank() - 2, "padding");

  Expr result = convolution(x, weight, shape);
  if (bias) {
    require_same_dtype(x, bias);
    result = result + per_channel(bias, result);
  }
  result = laid_out(result, result_strides(batch, weight, shape, result.sizes()));
  return batch.rank() == input.rank() ? result : squeeze(result, {0});
}

/// What the second form of the primitive means, so that a printed graph runs.
Expr library_form(const Args& args) {
  const Expr weight = args[1], residual = args.find<Expr>("residual");
  ConvolutionShape shape =
      shape_of(args, std::max<int64_t>(weight.rank() - 2, 0), args.find<bool>("transposed"));
  shape.padding = args.find<Shape>("padding");
  const Expr plain = convolution(contiguous(unblocked(contiguous(args[0]), 1)), weight, shape);
  const Expr shifted = plain * per_channel(args[2], plain) + per_channel(args[3], plain);
  Expr result = blocked(shifted, 1, args.find<int64_t>("block"));
  if (residual) result = result + residual;
  return clone(args.find<bool>("relu") ? relu(result) : result, contiguous_strides(result.sizes()));
}

template <int axes>
void add_convolutions_of(Registry& table) {
  constexpr std::string_view head = "(Tensor input, Tensor weight, Tensor? bias=None, int[1] stride=1";
  for (const std::string_view padding : {"int[1] padding=0", "str padding='valid'"})
    table.op(fmt::format("aten::conv{}d{}, {}, int[1] dilation=1, int groups=1)", axes, head, padding),
             convolve<axes>);
  table.op(fmt::format("aten::conv_transpose{}d{}, int[1] padding=0, int[1] output_padding=0, int groups=1, "
                       "int[1] dilation=1)",
                       axes, head),
           convolve<axes, true>);
}

}  // namespace

void add_convolutions(Registry& table) {
  add_convolutions_of<1>(table);
  add_convolutions_of<2>(table);
  add_convolutions_of<3>(table);
  constexpr std::string_view tensors = "Tensor input, Tensor weight";
  constexpr std::string_view shape =
      "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups";
  table.op(fmt::format("aten::convolution({}, Tensor? bias, {})", tensors, shape), convolve<0>);
  table.op(fmt::format("aten::_convolution({}, Tensor? bias, {}, bool benchmark, bool deterministic, "
                       "bool cudnn_enabled, bool allow_tf32=True)",
                       tensors, shape),
           convolve<0>);
  table.op(fmt::format("aten::_convolution_mode({}, Tensor? bias, int[] stride, str padding, int[] dilation, "
                       "int groups)",
                       tensors),
           convolve<0>);
  table.op(fmt::format("braze::convolution({}, {})", tensors, shape), convolve<0>);
  for (const std::string_view residual : {"", ", Tensor residual"})
    table.op(fmt::format("braze::convolution({}, Tensor scale, Tensor shift{}, {}, int block, bool relu)",
                         tensors, residual, shape),
             library_form);
}

}  // namespace braze::detail
