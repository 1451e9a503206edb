// Resizing images. Where each result reads, and with what weight, is tabulated on the host for each axis.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/windows.h"
#include "ir/ops/families/layers.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

enum class Mode : uint8_t { nearest, nearest_exact, linear, cubic, antialiased_linear, antialiased_cubic };

struct Axis {
  int64_t from, to;
  double factor;  ///< The scale factor that places the samples; 0 if the sizes do.

  /// Whether PyTorch's CPU takes its kernel for channels last, which places the nearest samples in its own
  /// way.
  bool as_channels_last = false;

  /// The distance between two results, in inputs.
  template <class Real>
  Real step(bool align_corners) const {
    if (align_corners) return to > 1 ? Real(from - 1) / Real(to - 1) : 0;
    return factor > 0 ? Real(1 / factor) : Real(from) / Real(to);
  }
};

/// The inputs that make one result along one axis.
struct Sample {
  std::array<int64_t, 4> positions{};
  std::array<double, 4> weights{};
};

/// The input that result `index` copies. Each rounding is one of PyTorch's, and may decide which that is.
template <class Real>
int64_t nearest_input(int64_t index, const Axis& axis, Mode mode) {
  if (mode == Mode::nearest && axis.as_channels_last && (axis.to == axis.from || axis.to == 2 * axis.from))
    return index / (axis.to / axis.from);  // Whatever the scale factor is.
  const auto i = static_cast<Real>(index), half = static_cast<Real>(0.5), step = axis.step<Real>(false);
  const Real position = mode == Mode::nearest   ? i * step
                        : axis.as_channels_last ? (i + half) * step
                                                : std::fma(i + half, step, -half) + half;
  return static_cast<int64_t>(
      std::clamp<double>(static_cast<float>(position), 0, static_cast<double>(axis.from - 1)));
}

int64_t nearest_input(DType dtype, int64_t index, const Axis& axis, Mode mode) {
  return dtype == DType::f64 && !axis.as_channels_last ? nearest_input<double>(index, axis, mode)
                                                       : nearest_input<float>(index, axis, mode);
}

/// `Real` is the type that PyTorch works out positions in, which decides the side that they round to.
template <class Real>
Sample sample_at(int64_t index, const Axis& axis, Mode mode, bool align_corners) {
  const auto in_range = [&](Real position) {
    return static_cast<int64_t>(std::clamp<double>(position, 0, static_cast<double>(axis.from - 1)));
  };
  const auto i = static_cast<Real>(index), half = static_cast<Real>(0.5),
             step = axis.step<Real>(align_corners);
  if (mode == Mode::linear && axis.from == axis.to) return {{index, index}, {1, 0}};

  Real centre = align_corners ? step * i : step * (i + half) - half;
  if (mode == Mode::linear) centre = std::max<Real>(centre, 0);
  const Real left = std::min(std::floor(centre), Real(axis.from - 1)), t = std::min<Real>(centre - left, 1);
  if (mode == Mode::linear) return {{in_range(left), in_range(left + 1)}, {1 - t, t}};
  const std::array weights = cubic_weights(t);
  return {{in_range(left - 1), in_range(left), in_range(left + 1), in_range(left + 2)},
          {weights[0], weights[1], weights[2], weights[3]}};
}

std::vector<Tap> taps_along(Expr x, int64_t dim, const Axis& axis, Mode mode, bool align_corners) {
  Shape sizes(x.rank(), 1);
  sizes[dim] = axis.to;
  if (mode == Mode::nearest || mode == Mode::nearest_exact)
    return {{tabulate(x.builder(), DType::i64, sizes,
                      [&](int64_t i) { return nearest_input(x.dtype(), i, axis, mode); })}};
  const auto sample = x.dtype() == DType::f64 ? sample_at<double> : sample_at<float>;
  std::vector<Tap> taps(mode == Mode::cubic ? 4 : 2);
  for (size_t k = 0; k < taps.size(); ++k) {
    taps[k].position = tabulate(x.builder(), DType::i64, sizes,
                                [&](int64_t i) { return sample(i, axis, mode, align_corners).positions[k]; });
    taps[k].weight = tabulate(x.builder(), compute_dtype(x.dtype()), sizes,
                              [&](int64_t i) { return sample(i, axis, mode, align_corners).weights[k]; });
  }
  return taps;
}

/// Blends along the axes that `positions` has not chosen a tap for yet. `inside` says where all the chosen
/// taps are in the image.
Expr blend_rest(Expr x, const std::vector<std::vector<Tap>>& axes, std::vector<Expr> positions, Expr inside) {
  if (positions.size() == axes.size()) {
    const Shape dims = all_dims(x.rank());
    const Expr pixel = gather(x, positions, {dims.begin() + 2, dims.end()});
    // A tap outside reads some other pixel, whose NaN would reach the gradients of the weights.
    return inside ? where(inside, pixel, 0) : pixel;
  }
  const std::vector<Tap>& taps = axes[positions.size()];
  positions.emplace_back();
  Expr total;
  for (const Tap& tap : taps) {
    positions.back() = tap.position;
    Expr term = blend_rest(x, axes, positions, inside && tap.inside ? inside & tap.inside : tap.inside);
    if (tap.weight) term = widened(term) * tap.weight;
    if (tap.weight && tap.inside) term = where(tap.inside, term, 0);  // The weight may be NaN there.
    total = total ? total + term : term;
  }
  return total;
}

/// Resizes the last dimension with a kernel that widens as the image shrinks, so that every input counts.
Expr antialiased(Expr x, const Axis& axis, bool is_cubic, bool align_corners) {
  if (axis.from == axis.to) return x;
  const auto step = axis.step<double>(align_corners);
  const double width = std::max(step, 1.0), reach = is_cubic ? 2 * width : width;
  const auto taps = static_cast<int64_t>(std::min(2 * std::ceil(reach) + 1, static_cast<double>(axis.from)));
  const auto centre = [&](int64_t i) {
    const int64_t point = i / taps;
    return step * (static_cast<double>(point) + 0.5);
  };
  const auto position = [&](int64_t i) {
    return static_cast<int64_t>(std::clamp(centre(i) - reach + 0.5, 0.0, static_cast<double>(axis.from))) +
           i % taps;
  };
  const Shape sizes = {axis.to, taps};
  check_sizes(sizes);
  const Expr weights = tabulate(x.builder(), x.dtype(), sizes, [&](int64_t i) {
    const double distance = std::abs(static_cast<double>(position(i)) + 0.5 - centre(i)) / width;
    if (position(i) >= axis.from || distance >= reach / width) return 0.0;
    if (!is_cubic) return 1 - distance;
    return distance < 1 ? cubic_weights(distance, -0.5F)[1] : cubic_weights(distance - 1, -0.5F)[0];
  });
  const Expr positions = tabulate(x.builder(), DType::i64, sizes,
                                  [&](int64_t i) { return std::min(position(i), axis.from - 1); });
  const Expr inputs = Windows(x, std::vector{Taps{positions, weights != 0}}).filled_with(0);
  const Expr total = sum(inputs * weights, {-1}, false);
  return total / sum(weights, {-1}, false);
}

/// Whether each result is simply input `index / n`, for some whole n.
bool repeats_evenly(DType dtype, const Axis& axis, Mode mode) {
  if (axis.to % axis.from != 0) return false;
  for (int64_t i = 0; i < axis.to; ++i)
    if (nearest_input(dtype, i, axis, mode) != i / (axis.to / axis.from)) return false;
  return true;
}

Expr resized(Expr x, const std::vector<Axis>& axes, Mode mode, bool align_corners) {
  Shape sizes = {x.size(0), x.size(1)}, single = sizes, repeated = sizes;
  bool repeats = mode == Mode::nearest || mode == Mode::nearest_exact;
  if (!repeats) require_domain(x.dtype(), floats);
  for (const Axis& axis : axes) {
    if (axis.from < 1 || axis.to < 1 || axis.to >= int64_t{1} << 31)
      fail("cannot resize a dimension of {} from {} to {}", to_string(x.type()), axis.from, axis.to);
    sizes.push_back(axis.to);
    single.insert(single.end(), {axis.from, 1});
    repeated.insert(repeated.end(), {axis.from, axis.to / axis.from});
    check_sizes(sizes);
    repeats = repeats && repeats_evenly(x.dtype(), axis, mode);
  }
  const Shape strides = suggested_strides(x.type(), sizes);
  if (repeats) return laid_out(reshape(contiguous(expand(reshape(x, single), repeated)), sizes), strides);
  if (mode >= Mode::antialiased_linear) {
    Expr result = widened(x);
    for (const Axis& axis : {axes[1], axes[0]})
      result = transpose(antialiased(result, axis, mode == Mode::antialiased_cubic, align_corners), 2, 3);
    return laid_out(cast(result, x.dtype()), strides);
  }
  std::vector<std::vector<Tap>> taps;
  for (const Axis& axis : axes)
    taps.push_back(taps_along(x, std::ssize(taps) + 2, axis, mode, align_corners));
  return laid_out(cast(blend(x, taps), x.dtype()), strides);
}

/// PyTorch's CPU resizes small images, and those that have at least four channels last, with a kernel of
/// their own.
bool takes_channels_last_kernel(Expr x, const std::vector<Axis>& axes) {
  constexpr int64_t most_rows_and_columns = 128;
  if (axes.size() == 2 && axes[0].to <= most_rows_and_columns &&
      axes[1].to <= most_rows_and_columns - axes[0].to)
    return true;
  return axes.size() > 1 && x.size(1) > 3 && fills_channels_last(x.type());
}

/// `sizes` or `factors` may be empty, but not both.
Expr upsample(Expr x, int64_t count, const Shape& sizes, const std::vector<double>& factors, Mode mode,
              bool align_corners) {
  require_rank(x, count + 2, "the input");
  if (sizes.empty() && factors.empty()) fail("needs an output size or scale factors");
  if ((!sizes.empty() && std::ssize(sizes) != count) || (!factors.empty() && std::ssize(factors) != count))
    fail("needs a size or a scale factor for each of the last {} dimensions of {}", count,
         to_string(x.type()));
  std::vector<Axis> axes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = x.size(i + 2);
    const double factor = factors.empty() ? 0 : factors[i];
    const int64_t to =
        sizes.empty() ? Scalar(static_cast<double>(from) * factor).to(DType::i64).to_int() : sizes[i];
    axes.push_back({from, to, factor});
  }
  const bool as_channels_last = takes_channels_last_kernel(x, axes);
  for (Axis& axis : axes) axis.as_channels_last = as_channels_last;
  return resized(x, axes, mode, align_corners);
}

/// The scale factors end the arguments, as one list or one by one.
template <int axes, Mode mode>
Expr upsample_op(const Args& args) {
  std::vector<double> factors;
  for (size_t i = mode >= Mode::linear ? 3 : 2; i < args.size(); ++i) {
    if (args.row().parameters[i].accepts == Accepts::real) {
      factors.push_back(args.get<std::optional<double>>(i).value_or(0));
    } else if (args[i]) {
      for (const Expr factor : elements_of(args[i])) {
        if (!factor.constant()) fail("needs scale factors that are known before the graph runs");
        factors.push_back(factor.constant()->to_double());
      }
    }
  }
  return upsample(args[0], axes, args.get<std::optional<Shape>>(1).value_or(Shape()), factors, mode,
                  args.find<bool>("align_corners"));
}

template <int axes, Mode mode>
void add_overloads(Registry& table, std::string_view name) {
  const std::string_view suffix = mode >= Mode::antialiased_linear ? "_aa" : "";
  const std::string_view corners = mode >= Mode::linear ? ", bool align_corners" : "";
  std::string scales;
  for (const char axis : std::string_view("dhw").substr(3 - axes))
    scales += axes == 1 ? ", float? scales=None" : fmt::format(", float? scales_{}=None", axis);
  table.op(fmt::format("aten::{}{}d{}(Tensor input, int[]? output_size{}, List? scale_factors)", name, axes,
                       suffix, corners),
           upsample_op<axes, mode>);
  table.op(
      fmt::format("aten::{}{}d{}(Tensor self, int[] output_size{}{})", name, axes, suffix, corners, scales),
      upsample_op<axes, mode>);
}

template <int axes>
void add_for_axes(Registry& table, std::string_view linear) {
  add_overloads<axes, Mode::nearest>(table, "upsample_nearest");
  add_overloads<axes, Mode::nearest_exact>(table, "_upsample_nearest_exact");
  add_overloads<axes, Mode::linear>(table, linear);
}

/// What a frozen archive, or a script, calls in place of torch.nn.functional.interpolate.
Expr interpolate(const Args& args) {
  const Expr x = args[0];
  const int64_t axes = x.rank() - 2;
  const auto name = args.find<std::string>("mode");
  if (axes < 1 || axes > 3) fail("needs a tensor of 3, 4 or 5 dimensions, but got {}", to_string(x.type()));
  const bool antialias = args.find<bool>("antialias");
  if (antialias && name != "bilinear" && name != "bicubic") fail("cannot antialias in mode '{}'", name);
  if (bool(args[1]) == bool(args[2])) fail("needs either a size or a scale factor");
  Shape sizes = args[1] ? for_each_axis(args.get<Shape>(1), axes, "size") : Shape();
  std::vector<double> factors;
  if (args[2]) {
    for (const Expr factor : args[2].is_number() ? std::vector<Expr>(axes, args[2]) : elements_of(args[2])) {
      if (!factor.constant()) fail("needs scale factors that are known before the graph runs");
      factors.push_back(factor.constant()->to_double());
    }
  }
  const bool recomputes = args.find<std::optional<bool>>("recompute_scale_factor").value_or(false);
  if ((recomputes || name == "area") && std::ssize(factors) == axes) {
    for (int64_t i = 0; i < axes; ++i)
      sizes.push_back(Scalar(static_cast<double>(x.size(i + 2)) * factors[i]).to(DType::i64).to_int());
    factors.clear();
  }
  if (name == "area")
    return call(x.builder(), fmt::format("aten::adaptive_avg_pool{}d", axes),
                std::array{x, x.builder().constant(sizes)});
  const std::array<std::string_view, 3> linear = {"linear", "bilinear", "trilinear"};
  const bool is_nearest = name == "nearest" || name == "nearest-exact";
  if (!is_nearest && name != linear[axes - 1] && (name != "bicubic" || axes != 2))
    fail("cannot resize {} in mode '{}'", to_string(x.type()), name);
  const Mode mode = name == "nearest"   ? Mode::nearest
                    : is_nearest        ? Mode::nearest_exact
                    : name == "bicubic" ? (antialias ? Mode::antialiased_cubic : Mode::cubic)
                                        : (antialias ? Mode::antialiased_linear : Mode::linear);
  return upsample(x, axes, sizes, factors, mode,
                  !is_nearest && args.find<std::optional<bool>>("align_corners").value_or(false));
}

/// Moves squares of `side` x `side` from the channels into the last two dimensions, or back.
template <bool into_space>
Expr shuffle_pixels(Expr x, int64_t side) {
  if (x.rank() < 3 || side < 1 || side >= 1 << 24 ||
      (into_space ? x.size(-3) % (side * side) : x.size(-2) % side + x.size(-1) % side) != 0)
    fail("cannot rearrange {} by a factor of {}", to_string(x.type()), side);
  Shape sizes(x.sizes().begin(), x.sizes().end() - 3);
  const int64_t batch = numel(sizes), c = x.size(-3), h = x.size(-2), w = x.size(-1);
  Expr moved;
  if (into_space) {
    moved = permute(reshape(x, {batch, c / side / side, side, side, h, w}), {0, 1, 4, 2, 5, 3});
    sizes.insert(sizes.end(), {c / side / side, h * side, w * side});
  } else {
    moved = permute(reshape(x, {batch, c, h / side, side, w / side, side}), {0, 1, 3, 5, 2, 4});
    sizes.insert(sizes.end(), {c * side * side, h / side, w / side});
  }
  return laid_out(reshape(moved, sizes), suggested_strides(x.type(), sizes));
}

}  // namespace

Expr blend(Expr x, const std::vector<std::vector<Tap>>& axes) { return blend_rest(x, axes, {}, {}); }

void add_upsampling(Registry& table) {
  add_for_axes<1>(table, "upsample_linear");
  add_for_axes<2>(table, "upsample_bilinear");
  add_for_axes<3>(table, "upsample_trilinear");
  add_overloads<2, Mode::cubic>(table, "upsample_bicubic");
  add_overloads<2, Mode::antialiased_linear>(table, "_upsample_bilinear");
  add_overloads<2, Mode::antialiased_cubic>(table, "_upsample_bicubic");
  for (const std::string_view factor : {"List?", "float"})
    table.op(
        fmt::format("aten::__interpolate(Tensor input, int[1]? size, {} scale_factor, str mode='nearest', "
                    "bool? align_corners=None, bool? recompute_scale_factor=None, bool antialias=False)",
                    factor),
        interpolate);
  table.op("aten::pixel_shuffle(Tensor self, int upscale_factor)", shuffle_pixels<true>);
  table.op("aten::pixel_unshuffle(Tensor self, int downscale_factor)", shuffle_pixels<false>);
}

}  // namespace braze::detail
