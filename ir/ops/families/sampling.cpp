// Reading images at positions that are data, as spatial transformers, optical flow and deformable attention
// do.

#include <array>
#include <limits>

#include "ir/ops/families/layers.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

// In PyTorch's order.
enum class Blending : uint8_t { linear, nearest, cubic };
enum class PaddingMode : uint8_t { zeros, border, reflection };

/// One axis of an image, on which pixel i has its centre at i.
struct Ruler {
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
    fail("cannot sample {} at the grid {}", to_string(x.type()), to_string(grid.type()));
  if (blending < 0 || blending > (axes == 2 ? 2 : 1) || outside < 0 || outside > 2)
    fail("cannot sample {} dimensions in mode {} with padding mode {}", axes, blending, outside);
  std::vector<std::vector<Tap>> taps;
  for (int64_t i = 0; i < axes; ++i) {
    const Ruler ruler{x.size(i + 2), static_cast<PaddingMode>(outside), align_corners, axes == 3};
    const Expr unit = unsqueeze(select(widened(grid), -1, axes - 1 - i), 1);
    taps.push_back(ruler.taps(unit, static_cast<Blending>(blending)));
  }
  Expr samples = blend(x, taps);
  // A position that is not finite has weights of NaN. In an image, PyTorch multiplies the padding by them.
  if (axes == 2 && static_cast<PaddingMode>(outside) == PaddingMode::zeros && taps[0][0].weight)
    samples = where(isnan(taps[0][0].weight) | isnan(taps[1][0].weight),
                    std::numeric_limits<double>::quiet_NaN(), samples);
  return contiguous(cast(samples, x.dtype()));
}

/// The points of an image of these sizes, moved by one matrix for each image.
Expr affine_grid(Builder& builder, Expr matrices, const Shape& sizes, bool align_corners) {
  require_domain(matrices.dtype(), floats);
  check_sizes(sizes);
  const int64_t axes = std::ssize(sizes) - 2;
  if ((axes != 2 && axes != 3) || matrices.sizes() != Shape{sizes[0], axes, axes + 1})
    fail("cannot move images of sizes {} by {}", to_string(sizes), to_string(matrices.type()));
  const Expr wide = widened(matrices);
  const auto column = [&](int64_t i) {
    Shape own(axes + 2, 1);
    own.front() = sizes[0];
    own.back() = axes;
    return reshape(select(wide, 2, i), own);
  };
  Expr grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t size = sizes[axes + 1 - i];
    Shape own(i + 2, 1);
    own.front() = size;
    const Expr doubled =
        cast(2 * iota(builder, size) - builder.parameter(size - 1, DType::i64), wide.dtype());
    const Expr unit = doubled / builder.parameter(std::max<int64_t>(size - align_corners, 1), wide.dtype());
    grid = grid + column(i) * reshape(unit, own);
  }
  return contiguous(cast(grid, matrices.dtype()));
}

}  // namespace

void add_sampling(Registry& table) {
  table.op(
      "aten::grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners)",
      sample_grid);
  table.alias("aten::grid_sampler_2d", "aten::grid_sampler");
  table.alias("aten::grid_sampler_3d", "aten::grid_sampler");
  table.op("aten::affine_grid_generator(Tensor theta, int[] size, bool align_corners)", affine_grid);
}

}  // namespace braze::detail
