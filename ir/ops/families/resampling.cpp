// Ops whose results blend neighbouring pixels. To resize an image, where each result reads, and with what
// weight, is tabulated on the host for each axis. To sample one, as spatial transformers and optical flow do,
// the positions are data.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/builder/windows.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// One of the inputs that each result blends along an axis, shaped to broadcast.
struct Tap {
  Expr position;
  Expr weight;  ///< Absent if it is the only tap.
  Expr inside;  ///< False where the input counts as 0. Absent if it never does.
};

/// The weighted sum over every choice of one tap for each spatial axis of `x`. Halves come out as float if
/// there are weights. `positions` are the taps chosen so far, and `inside` says where all of those are in the
/// image.
Expr blend(Expr x, const std::vector<std::vector<Tap>>& axes, std::vector<Expr> positions = {},
           Expr inside = {}) {
  if (positions.size() == axes.size()) {
    const Expr pixel = gather(x, positions, spliced(all_dims(x.rank()), 0, 2, {}));
    // A tap outside reads some other pixel, whose NaN would reach the gradients of the weights.
    return inside ? where(inside, pixel, 0) : pixel;
  }
  const std::vector<Tap>& taps = axes[positions.size()];
  positions.emplace_back();
  Expr total;
  for (const Tap& tap : taps) {
    positions.back() = tap.position;
    Expr term = blend(x, axes, positions, inside && tap.inside ? inside & tap.inside : tap.inside);
    if (tap.weight) term = widened(term) * tap.weight;
    if (tap.weight && tap.inside) term = where(tap.inside, term, 0);  // The weight may be NaN there.
    total = total ? total + term : term;
  }
  return total;
}

/// Keys's cubic kernel at the four inputs around a point that is `t` past the second. `a` is its slope at 1.
template <class Real>
std::array<Real, 4> cubic_weights(Real t, float a = -0.75F) {
  const auto near = [&](Real distance) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; };
  const auto far = [&](Real distance) {
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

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
  const Shape sizes = with_size(Shape(x.rank(), 1), dim, axis.to);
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
      fail("cannot resize a dimension of {} from {} to {}", x, axis.from, axis.to);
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

int64_t scaled_size(int64_t size, double factor) {
  return Scalar(static_cast<double>(size) * factor).to(DType::i64).to_int();
}

double known_factor(Expr factor) {
  if (!factor.constant()) fail("needs scale factors that are known before the graph runs");
  return factor.constant()->to_double();
}

/// `sizes` or `factors` may be empty, but not both.
Expr upsample(Expr x, int64_t count, const Shape& sizes, const std::vector<double>& factors, Mode mode,
              bool align_corners) {
  require_rank(x, count + 2, "the input");
  if (sizes.empty() && factors.empty()) fail("needs an output size or scale factors");
  if ((!sizes.empty() && std::ssize(sizes) != count) || (!factors.empty() && std::ssize(factors) != count))
    fail("needs a size or a scale factor for each of the last {} dimensions of {}", count, x);
  std::vector<Axis> axes;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = x.size(i + 2);
    const double factor = factors.empty() ? 0 : factors[i];
    axes.push_back({from, sizes.empty() ? scaled_size(from, factor) : sizes[i], factor});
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
      for (const Expr factor : elements_of(args[i])) factors.push_back(known_factor(factor));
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
  if (axes < 1 || axes > 3) fail("needs a tensor of 3, 4 or 5 dimensions, but got {}", x);
  const bool antialias = args.find<bool>("antialias");
  if (antialias && name != "bilinear" && name != "bicubic") fail("cannot antialias in mode '{}'", name);
  if (bool(args[1]) == bool(args[2])) fail("needs either a size or a scale factor");
  Shape sizes = args[1] ? for_each_axis(args.get<Shape>(1), axes, "size") : Shape();
  std::vector<double> factors;
  if (args[2]) {
    for (const Expr factor : args[2].is_number() ? std::vector<Expr>(axes, args[2]) : elements_of(args[2]))
      factors.push_back(known_factor(factor));
  }
  const bool recomputes = args.find<std::optional<bool>>("recompute_scale_factor").value_or(false);
  if ((recomputes || name == "area") && std::ssize(factors) == axes) {
    for (int64_t i = 0; i < axes; ++i) sizes.push_back(scaled_size(x.size(i + 2), factors[i]));
    factors.clear();
  }
  if (name == "area") return call(fmt::format("aten::adaptive_avg_pool{}d", axes), x, sizes);
  const std::array<std::string_view, 3> linear = {"linear", "bilinear", "trilinear"};
  const bool is_nearest = name == "nearest" || name == "nearest-exact";
  if (!is_nearest && name != linear[axes - 1] && (name != "bicubic" || axes != 2))
    fail("cannot resize {} in mode '{}'", x, name);
  const Mode mode = name == "nearest"   ? Mode::nearest
                    : is_nearest        ? Mode::nearest_exact
                    : name == "bicubic" ? (antialias ? Mode::antialiased_cubic : Mode::cubic)
                                        : (antialias ? Mode::antialiased_linear : Mode::linear);
  return upsample(x, axes, sizes, factors, mode,
                  !is_nearest && args.find<std::optional<bool>>("align_corners").value_or(false));
}

// In PyTorch's order.
enum class Blending : uint8_t { linear, nearest, cubic };
enum class PaddingMode : uint8_t { zeros, border, reflection };

/// One axis of an image, on which pixel i has its centre at i.
struct PixelAxis {
  int64_t size;
  PaddingMode outside;
  bool align_corners;
  bool is_of_volume;

  /// From -1 to 1 is from the first pixel's centre to the last one's, or from edge to edge.
  Expr start(Expr like) const { return like.builder().literal(align_corners ? 0 : -0.5, like.dtype()); }
  Expr length(Expr like) const { return like.builder().parameter(size - align_corners, like.dtype()); }
  Expr last(Expr like) const { return like.builder().parameter(size - 1, like.dtype()); }

  Expr in_pixels(Expr unit) const { return (unit + 1) * (length(unit) / 2) + start(unit); }

  Expr brought_inside(Expr at) const {
    if (outside == PaddingMode::zeros) return at;
    if (outside == PaddingMode::reflection && size > 1) {
      const Expr span = length(at), phase = fmod(abs(at - start(at)), 2 * span);
      at = minimum(phase, 2 * span - phase) + start(at);
    }
    // PyTorch takes a NaN to the last pixel of a volume, and to the first of an image.
    if (is_of_volume) return where(at < last(at), where(at > 0, at, 0), last(at));
    return where(at > 0, where(at < last(at), at, last(at)), 0);
  }

  Tap tap(Expr pixel, Expr weight) const {
    const Expr inside = (pixel >= 0) & (pixel <= last(pixel));
    return {cast(where(inside, pixel, 0), DType::i64), weight, inside};
  }

  std::vector<Tap> taps(Expr unit, Blending blending) const {
    const Expr at = blending == Blending::cubic ? in_pixels(unit) : brought_inside(in_pixels(unit));
    if (blending == Blending::nearest) return {tap(detach(round(at)), {})};
    const Expr left = detach(floor(at)), t = at - left;
    if (blending == Blending::linear) return {tap(left, 1 - t), tap(left + 1, t)};
    const std::array weights = cubic_weights(t);
    std::vector<Tap> taps(weights.size());
    for (int i = 0; i < std::ssize(taps); ++i) taps[i] = tap(brought_inside(left + (i - 1)), weights.at(i));
    return taps;
  }
};

Expr sample_grid(Expr x, Expr grid, int64_t blending, int64_t outside, bool align_corners) {
  require_domain(x.dtype(), floats);
  require_same_dtype(x, grid);
  const int64_t axes = x.rank() - 2;
  if ((axes != 2 && axes != 3) || grid.rank() != x.rank() || grid.size(0) != x.size(0) ||
      grid.size(-1) != axes)
    fail("cannot sample {} at the grid {}", x, grid);
  if (blending < 0 || blending > (axes == 2 ? 2 : 1) || outside < 0 || outside > 2)
    fail("cannot sample {} dimensions in mode {} with padding mode {}", axes, blending, outside);
  std::vector<std::vector<Tap>> taps;
  for (int64_t i = 0; i < axes; ++i) {
    const PixelAxis axis{x.size(i + 2), static_cast<PaddingMode>(outside), align_corners, axes == 3};
    const Expr unit = unsqueeze(select(widened(grid), -1, axes - 1 - i), 1);
    taps.push_back(axis.taps(unit, static_cast<Blending>(blending)));
  }
  Expr samples = blend(x, taps);
  // A position that is not finite has weights of NaN. In an image, PyTorch multiplies the padding by them.
  if (axes == 2 && static_cast<PaddingMode>(outside) == PaddingMode::zeros && taps[0][0].weight)
    samples = where(isnan(taps[0][0].weight) | isnan(taps[1][0].weight), std::nan(""), samples);
  return contiguous(cast(samples, x.dtype()));
}

/// The points of an image of these sizes, moved by one matrix for each image.
Expr affine_grid(Builder& builder, Expr matrices, const Shape& sizes, bool align_corners) {
  require_domain(matrices.dtype(), floats);
  check_sizes(sizes);
  const int64_t axes = std::ssize(sizes) - 2;
  if ((axes != 2 && axes != 3) || matrices.sizes() != Shape{sizes[0], axes, axes + 1})
    fail("cannot move images of sizes {} by {}", to_string(sizes), matrices);
  const Expr wide = widened(matrices);
  const auto column = [&](int64_t i) {
    return reshape(select(wide, 2, i), spliced({sizes[0], axes}, 1, 0, Shape(axes, 1)));
  };
  Expr grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t size = sizes[axes + 1 - i];
    const Expr doubled =
        cast(2 * iota(builder, size) - builder.parameter(size - 1, DType::i64), wide.dtype());
    const Expr unit = doubled / builder.parameter(std::max<int64_t>(size - align_corners, 1), wide.dtype());
    grid = grid + column(i) * along(unit, 0, i + 2);
  }
  return contiguous(cast(grid, matrices.dtype()));
}

}  // namespace

void add_resampling(Registry& table) {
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
  table.op(
      "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners)",
      sample_grid);
  table.alias("aten::grid_sampler_2d", "aten::grid_sampler");
  table.alias("aten::grid_sampler_3d", "aten::grid_sampler");
  table.op("aten::affine_grid_generator(Tensor theta, int[] size, bool align_corners)", affine_grid);
}

}  // namespace braze::detail
