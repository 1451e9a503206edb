// Pooling: reductions over windows.

#include <algorithm>
#include <functional>

#include "ir/ops/builder/windows.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

void require_planes(Expr x, int64_t axes) {
  if (x.rank() != axes + 1 && x.rank() != axes + 2)
    fail("needs a tensor of {} or {} dimensions, but got {}", axes + 1, axes + 2, x);
  require_domain(x.dtype(), numbers);
  for (int64_t dim = -axes; dim < 0; ++dim)
    if (x.size(dim) == 0) fail("cannot pool {}, which has no elements in a channel", x);
}

std::vector<Slide> slides_of(const Args& args, int64_t axes) {
  const Expr x = args[0];
  require_planes(x, axes);
  const auto list = [&](std::string_view name, const Shape& fallback, int64_t least) {
    const auto given = args.find<Shape>(name);
    const Shape values = for_each_axis(given.empty() ? fallback : given, axes, name);
    for (const int64_t value : values)
      if (value < least || value >= int64_t{1} << 31) fail("cannot take a {} of {}", name, to_string(values));
    return values;
  };
  const Shape kernel = list("kernel_size", {}, 1), stride = list("stride", kernel, 1);
  const Shape padding = list("padding", {0}, 0), dilation = list("dilation", {1}, 1);
  std::vector<Slide> slides;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t size = x.size(i - axes), span = (kernel[i] - 1) * dilation[i] + 1;
    if (padding[i] > span / 2)
      fail("needs a padding of at most half the kernel, but got {} for {}", to_string(padding),
           to_string(kernel));
    const bool rounds_up = args.find<bool>("ceil_mode");
    const int64_t room = size + 2 * padding[i] - span + (rounds_up ? stride[i] - 1 : 0);
    if (room < 0) fail("cannot fit a kernel of {} in {}", to_string(kernel), x);
    int64_t count = room / stride[i] + 1;
    if (rounds_up && (count - 1) * stride[i] >= size + padding[i]) --count;  // It would start in the padding.
    slides.push_back({count, kernel[i], stride[i], dilation[i], padding[i]});
  }
  return slides;
}

/// PyTorch keeps the channels last in a batch of signals or images. Of volumes, only max_pool3d does.
Expr laid_out_like(Expr result, Expr x, int64_t axes) {
  const bool keeps_format = axes < 3 && x.rank() == axes + 2;
  return laid_out(result, keeps_format ? suggested_strides(x.type(), result.sizes(), axes)
                                       : contiguous_strides(result.sizes()));
}

/// The maxima and their positions. As in PyTorch, the first of equal elements or the last NaN is chosen, and
/// it gets the whole gradient.
std::vector<Expr> maxima(Expr x, const Windows& windows) {
  const Shape dims = windows.tap_dims();
  const Expr elements = windows.filled_with(lowest(x.dtype())), positions = windows.positions();
  Expr greatest = detach(cast(windows.reduced(Reduction::amax), x.dtype()));
  for (const int64_t dim : dims) greatest = unsqueeze(greatest, dim);
  const Expr is_greatest = windows.inside_and(elements == greatest);
  Expr chosen = amin(where(is_greatest, positions, highest(DType::i64)), dims, true);
  Expr result = greatest;
  if (is_floating(x.dtype())) {
    chosen = where(isnan(greatest), amax(where(isnan(elements), positions, -1), dims, true), chosen);
    result =
        with_gradient(greatest, sum(where(windows.inside_and(positions == chosen), elements, 0), dims, true));
  }
  return {laid_out_like(squeeze(result, dims), x, std::ssize(dims)),
          laid_out_like(squeeze(chosen, dims), x, std::ssize(dims))};
}

/// The sums over the windows, each divided by the product of `divisor(axis, window)` over the axes.
Expr averages(Expr x, const Windows& windows, const std::function<int64_t(int64_t, int64_t)>& divisor) {
  const Shape dims = windows.tap_dims();
  Builder& builder = x.builder();
  const Expr total = windows.reduced(Reduction::sum);
  const DType dtype = total.dtype();
  int64_t common = 1;
  Expr varying;
  for (int64_t axes = std::ssize(dims), axis = 0; axis < axes; ++axis) {
    Shape sizes(axes - axis, 1), divisors(sizes[0] = total.size(axis - axes));
    for (int64_t i = 0; i < sizes[0]; ++i) divisors[i] = divisor(axis, i);
    if (std::ranges::count(divisors, divisors[0]) == sizes[0]) {
      common *= divisors[0];
      continue;
    }
    const Expr table = tabulate(builder, dtype, sizes, [&](int64_t i) { return divisors[i]; });
    varying = varying ? varying * table : table;
  }
  Expr count = builder.parameter(common, dtype);
  if (varying) count = varying * count;
  return laid_out_like(
      cast(apply(is_floating(dtype) ? Pointwise::div : Pointwise::quotient, total, count), x.dtype()), x,
      std::ssize(dims));
}

template <int axes, size_t results>
Results max_pool(const Args& args) {
  std::vector<Expr> both = maxima(args[0], Windows(args[0], slides_of(args, axes)));
  both.resize(results);
  const Expr x = args[0];
  for (Expr& result : both) {
    if (axes == 1 && results == 1) result = contiguous(result);
    if (axes == 3 && (x.rank() == 5 || fills_channels_last(unsqueeze(x, 0).type())))
      result = laid_out(result, suggested_strides(x.type(), result.sizes(), axes));
  }
  return both;
}

template <int axes>
Expr average_pool(const Args& args) {
  const Expr x = args[0];
  const std::vector<Slide> slides = slides_of(args, axes);
  const auto given = args.find<std::optional<int64_t>>("divisor_override");
  if (given == 0) fail("cannot divide by a divisor_override of 0");
  const bool counts_padding = args.find<bool>("count_include_pad");
  return averages(x, Windows(x, slides), [&](int64_t axis, int64_t window) {
    if (given) return axis == 0 ? *given : 1;
    const Slide& slide = slides[axis];
    const int64_t start = window * slide.stride - slide.padding, margin = counts_padding ? slide.padding : 0;
    return std::min(start + slide.taps, x.size(axis - axes) + margin) - std::max(start, -margin);
  });
}

/// `count` windows that cover `size` elements as evenly as they can.
struct Cover {
  int64_t size, count;

  int64_t start(int64_t window) const { return window * size / count; }
  int64_t length(int64_t window) const { return ((window + 1) * size + count - 1) / count - start(window); }

  Taps taps(Builder& builder) const {
    int64_t longest = 0;
    for (int64_t window = 0; window < count; ++window) longest = std::max(longest, length(window));
    const Expr first = tabulate(builder, DType::i64, {count, 1}, [&](int64_t i) { return start(i); });
    const Expr last =
        tabulate(builder, DType::i64, {count, 1}, [&](int64_t i) { return start(i) + length(i) - 1; });
    const Expr position = first + iota(builder, longest);
    return {minimum(position, last), position <= last};
  }
};

template <int axes, bool takes_maximum>
Results adaptive_pool(Expr x, const Shape& requested) {
  require_planes(x, axes);
  const Shape counts = for_each_axis(requested, axes, "output_size");
  const Shape sizes = spliced(x.sizes(), x.rank() - axes, axes, counts);
  check_sizes(sizes);
  if (numel(counts) == 0) {
    std::vector<Expr> empty = {full(x.builder(), sizes, 0, x.dtype()),
                               full(x.builder(), sizes, 0, DType::i64)};
    empty.resize(takes_maximum ? 2 : 1);
    return empty;
  }
  std::vector<Cover> covers;
  std::vector<Slide> slides;
  for (int64_t i = 0; i < axes; ++i) {
    const auto [size, count] = covers.emplace_back(Cover{x.size(i - axes), counts[i]});
    check_sizes({size, count});
    if (size % count == 0) slides.push_back({count, size / count, size / count});
  }
  std::vector<Taps> taps;
  if (slides.size() < axes)
    for (const Cover& cover : covers) taps.push_back(cover.taps(x.builder()));
  const Windows windows = taps.empty() ? Windows(x, slides) : Windows(x, taps);
  if (takes_maximum) return maxima(x, windows);
  return averages(x, windows, [&](int64_t axis, int64_t window) { return covers[axis].length(window); });
}

template <int axes>
void add_pools(Registry& table) {
  constexpr std::string_view head = "(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=0";
  constexpr std::string_view tail = "int[1] dilation=1, bool ceil_mode=False)";
  table.op(fmt::format("aten::max_pool{}d{}, {}", axes, head, tail), max_pool<axes, 1>);
  table.op(fmt::format("aten::max_pool{}d_with_indices{}, {} -> (Tensor, Tensor)", axes, head, tail),
           max_pool<axes, 2>);
  table.op(fmt::format("aten::avg_pool{}d{}, bool ceil_mode=False, bool count_include_pad=True{})", axes,
                       head, axes > 1 ? ", int? divisor_override=None" : ""),
           average_pool<axes>);
  const std::string adaptive = fmt::format("aten::adaptive_avg_pool{}d", axes);
  table.op(adaptive + "(Tensor self, int[1] output_size)", adaptive_pool<axes, false>);
  if (axes > 1) table.alias(fmt::format("aten::_adaptive_avg_pool{}d", axes), adaptive);
  table.op(
      fmt::format("aten::adaptive_max_pool{}d(Tensor self, int[1] output_size) -> (Tensor, Tensor)", axes),
      adaptive_pool<axes, true>);
}

}  // namespace

void add_pooling(Registry& table) {
  add_pools<1>(table);
  add_pools<2>(table);
  add_pools<3>(table);
}

}  // namespace braze::detail
