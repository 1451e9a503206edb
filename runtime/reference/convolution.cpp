#include "runtime/reference/arithmetic.h"

namespace braze::detail::reference {
namespace {

int64_t plane(const Shape& sizes) { return numel({sizes.begin() + 2, sizes.end()}); }

/// For each point of the `coarse` grid, the point of the `fine` one that `tap` ties it to, or -1.
Shape partners(int64_t tap, const Shape& coarse, const Shape& fine, const Shape& weight,
               const ConvolutionShape& shape) {
  Shape points = {0};
  int64_t later_taps = plane(weight);
  for (size_t dim = 2; dim < coarse.size(); ++dim) {
    later_taps /= weight[dim];
    const int64_t first = tap / later_taps % weight[dim] * shape.dilation[dim - 2] - shape.padding[dim - 2];
    Shape refined;
    for (const int64_t outer : points) {
      for (int64_t i = 0; i < coarse[dim]; ++i) {
        const int64_t position = first + i * shape.stride[dim - 2];
        refined.push_back(outer < 0 || position < 0 || position >= fine[dim] ? -1
                                                                             : outer * fine[dim] + position);
      }
    }
    points = std::move(refined);
  }
  return points;
}

}  // namespace

// Each tap of the kernel is a matrix that takes the channels at one point to those at another.
Reals convolve(const Tensor& x, const Tensor& weight, const ConvolutionShape& shape, const Shape& result) {
  const Reals input = std::get<Reals>(read(x)), weights = std::get<Reals>(read(weight));
  const int64_t inputs = x.sizes()[1] / shape.groups, outputs = result[1] / shape.groups;
  const int64_t taps = plane(weight.sizes()), input_plane = plane(x.sizes()), result_plane = plane(result);
  Reals total(numel(result)), matrix(outputs * inputs);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Shape tied = shape.transposed ? partners(tap, x.sizes(), result, weight.sizes(), shape)
                                        : partners(tap, result, x.sizes(), weight.sizes(), shape);
    Shape from, to;
    for (int64_t point = 0; point < std::ssize(tied); ++point) {
      if (tied[point] < 0) continue;
      from.push_back(shape.transposed ? point : tied[point]);
      to.push_back(shape.transposed ? tied[point] : point);
    }
    const int64_t points = std::ssize(from);
    Reals columns(inputs * points);
    for (int64_t part = 0; part < result[0] * shape.groups; ++part) {
      const double* own = &weights[part % shape.groups * outputs * inputs * taps + tap];
      for (int64_t i = 0; i < inputs; ++i) {
        for (int64_t o = 0; o < outputs; ++o)
          matrix[o * inputs + i] = own[(shape.transposed ? i * outputs + o : o * inputs + i) * taps];
        for (int64_t p = 0; p < points; ++p)
          columns[i * points + p] = input[(part * inputs + i) * input_plane + from[p]];
      }
      const Reals terms = multiply(matrix, columns, 1, outputs, inputs, points);
      for (int64_t o = 0; o < outputs; ++o)
        for (int64_t p = 0; p < points; ++p)
          total[(part * outputs + o) * result_plane + to[p]] += terms[o * points + p];
    }
  }
  return total;
}

}  // namespace braze::detail::reference
