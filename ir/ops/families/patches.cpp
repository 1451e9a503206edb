// Cutting a tensor into windows, and putting one together from them.

#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/windows.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

Shape pair_of(const Args& args, std::string_view name) {
  return for_each_axis(args.find<Shape>(name), 2, name);
}

ConvolutionShape shape_of(const Args& args) {
  return {pair_of(args, "stride"), pair_of(args, "padding"), pair_of(args, "dilation"), false, {0, 0}};
}

/// torch.nn.functional.unfold.
Expr image_to_columns(const Args& args) {
  const Expr x = args[0].rank() == 3 ? unsqueeze(args[0], 0) : args[0];
  require_rank(x, 4, "the input");
  const Shape kernel = pair_of(args, "kernel_size");
  const Expr columns = convolution_patches(x, {1, x.size(1), kernel[0], kernel[1]}, shape_of(args));
  return squeeze(columns, args[0].rank() == 3 ? Shape{0, 1} : Shape{1});
}

/// torch.nn.functional.fold.
Expr columns_to_image(const Args& args) {
  const Expr x = args[0].rank() == 2 ? unsqueeze(args[0], 0) : args[0];
  require_rank(x, 3, "the input");
  require_domain(x.dtype(), floats);
  const Shape image = pair_of(args, "output_size"), kernel = pair_of(args, "kernel_size");
  const ConvolutionShape shape = shape_of(args);
  const Shape counts = shape.result_sizes({1, 1, image[0], image[1]}, {1, 1, kernel[0], kernel[1]});
  const int64_t area = kernel[0] * kernel[1];
  if (x.size(1) % area != 0 || x.size(2) != numel(counts))
    fail("cannot fold {} as {} x {} windows of {}", x, counts[2], counts[3], to_string(kernel));
  const int64_t planes = x.size(0) * (x.size(1) / area), points = area * x.size(2);

  std::vector<Slide> slides(2);
  for (size_t i = 0; i < slides.size(); ++i)
    slides[i] = {counts[i + 2], kernel[i], shape.stride[i], shape.dilation[i], shape.padding[i]};
  Builder& builder = x.builder();
  const Windows windows(full(builder, image, 1, DType::boolean), slides);
  const Expr taps =
      permute(reshape(widened(x), {planes, kernel[0], kernel[1], counts[2], counts[3]}), {0, 3, 1, 4, 2});
  const Expr total = scatter_add(full(builder, {planes, numel(image)}, 0, taps.dtype()),
                                 reshape(where(windows.filled_with(false), taps, 0), {planes, points}),
                                 {reshape(windows.positions(), {1, points})}, {1});
  const Expr result = reshape(cast(total, x.dtype()), {x.size(0), x.size(1) / area, image[0], image[1]});
  return args[0].rank() == 2 ? squeeze(result, {0}) : result;
}

/// Puts the maxima that pooling found back at their positions, among zeros.
template <int axes>
Expr unpool(const Args& args) {
  const Expr x = args[0], indices = args[1];
  const auto image = args.get<Shape>(2);
  if (x.rank() <= axes || indices.sizes() != x.sizes() || std::ssize(image) != axes)
    fail("cannot put {} at the indices {} in images of sizes {}", x, indices, to_string(image));
  const Shape sizes = spliced(x.sizes(), x.rank() - axes, axes, image);
  check_sizes(sizes);
  const int64_t planes = numel({sizes.begin(), sizes.end() - axes});
  const Shape flat = {planes, numel({x.sizes().end() - axes, x.sizes().end()})};
  const Expr zeros = full(x.builder(), {planes, numel(image)}, 0, x.dtype());
  const Expr positions = checked_index(reshape(indices, flat), zeros, 1, false, args.row().name);
  return laid_out(
      reshape(scatter(zeros, reshape(x, flat), {positions}, {1}), sizes),
      axes == 2 && x.rank() == 4 ? suggested_strides(x.type(), sizes) : contiguous_strides(sizes));
}

}  // namespace

void add_patches(Registry& table) {
  constexpr std::string_view windows = "int[1] kernel_size, int[1] dilation, int[1] padding, int[1] stride";
  table.op(fmt::format("aten::im2col(Tensor self, {})", windows), image_to_columns);
  table.op(fmt::format("aten::col2im(Tensor self, int[1] output_size, {})", windows), columns_to_image);
  table.op("aten::max_unpool2d(Tensor self, Tensor indices, int[] output_size)", unpool<2>);
  table.op("aten::max_unpool3d(Tensor self, Tensor indices, int[] output_size, int[] stride, int[] padding)",
           unpool<3>);
}

}  // namespace braze::detail
