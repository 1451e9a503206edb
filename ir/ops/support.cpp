#include "ir/ops/support.h"

#include <algorithm>
#include <cmath>

namespace braze::detail {
namespace {

/// PyTorch's MemoryFormat numbers.
enum MemoryFormat : int64_t { contiguous_format, preserve_format, channels_last, channels_last_3d };

bool same_layout(const Shape& sizes, const Shape& a, const Shape& b) {
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    if (sizes[dim] > 1 && a[dim] != b[dim]) return numel(sizes) == 0;
  return true;
}

Shape channels_last_strides(const Shape& sizes) {
  return strides_in_order(sizes, order_with(std::ssize(sizes), {1}, std::ssize(sizes) - 1));
}

bool may_be_nan(Expr x) {
  const std::optional<Scalar> value = x.constant();
  return is_floating(x.dtype()) && (!value || std::isnan(value->to_double()));
}

/// Something whose derivatives are those that PyTorch gives clamp, at ties and crossed bounds too.
Expr clamp_surrogate(Expr x, Expr low, Expr high) {
  if (!high) return where(x >= low, x, where(x < low, low, 0));
  if (!low) return where(x <= high, x, where(x > high, high, 0));
  const Expr bound = where((x > high) | (high < low), high, where((x < low) & (low < high), low, 0));
  return where((x >= low) & (x <= high), x, bound);
}

}  // namespace

Elementwise::Elementwise(std::vector<Expr> operands, Promotion promotion, int domain)
    : dtype_(result_dtype(std::vector<ExprOrNumber>(operands.begin(), operands.end()))) {
  if (promotion == Promotion::floating && !is_floating(dtype_)) dtype_ = operands[0].builder().default_dtype;
  require_domain(dtype_, domain);
  result_ = elementwise_type(std::vector<ExprOrNumber>(operands.begin(), operands.end()),
                             promotion == Promotion::compare ? DType::boolean : dtype_);
}

Expr Elementwise::widen(Expr x) const {
  return cast(x.is_number() ? x : cast(x, dtype_), compute_dtype(dtype_));
}

Expr Elementwise::finish(Expr result) const {
  return laid_out(expand(cast(result, result_.dtype), result_.sizes), result_.strides);
}

void require_domain(DType dtype, int domain) {
  if (domain & domain_of(dtype)) return;
  if (domain == floats) fail("needs a floating dtype, but got {}", text_name(dtype));
  fail("cannot compute in dtype {}", text_name(dtype));
}

void require_same_dtype(Expr a, Expr b) {
  if (a.dtype() != b.dtype()) fail("needs tensors of one dtype, but got {} and {}", a, b);
}

void require_rank(Expr x, int64_t rank, std::string_view name) {
  if (x.rank() != rank) fail("needs a {}-dim tensor for {}, but got {}", rank, name, x);
}

Expr floating_input(Expr x) {
  require_domain(x.dtype(), floats);
  return widened(x);
}

Expr element(Expr value, DType dtype) {
  if (value.is_tensor()) require_rank(value, 0, "the value");
  if (const std::optional<Scalar> number = value.constant(); number && is_integer(dtype)) {
    const double most = highest(dtype).to_double();
    // PyTorch lets a negative int wrap into an unsigned dtype.
    const double least = dtype == DType::u8 && !number->is_floating() ? -most : lowest(dtype).to_double();
    const bool fits = number->to_double() >= least && number->to_double() <= most;
    if (!fits) fail("cannot convert {} to {} without overflow", to_string(*number), text_name(dtype));
  }
  return cast(value, dtype);
}

bool is_constant(Expr x, double value) {
  const std::optional<Scalar> number = x.constant();
  return number && number->to_double() == value;
}

Expr scaled(Expr x, Expr factor) { return is_constant(factor, 1) ? x : x * factor; }

Expr isinf(Expr x) { return abs(x) == HUGE_VAL; }

Expr guarded_sqrt(Expr x) {
  const Expr is_zero = x == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, x)));
}

Expr clamp(Expr x, Expr low, Expr high) {
  // A select is one instruction, but only keeps a NaN that is in x.
  Expr result = x;
  if (low) result = may_be_nan(low) ? maximum(result, low) : where(result < low, low, result);
  if (high) result = may_be_nan(high) ? minimum(result, high) : where(result > high, high, result);
  return is_floating(x.dtype()) ? with_gradient(result, clamp_surrogate(x, low, high)) : result;
}

Expr log_sigmoid(Expr x) {
  const Expr negative = x < 0;
  return where(negative, x, 0) - log1p(exp(where(negative, x, -x)));
}

// A mean that is summed in floating point is off by a few units in its last place, and a normalisation
// divides that error by a deviation which may be no larger. So the first pass over the elements gives only a
// pivot near the mean. The second sums their distances from the pivot beside the squares of those, and the
// mean distance corrects both the mean and the variance. This is the corrected two-pass algorithm.
Moments::Moments(Expr x, const Shape& dims) {
  for (const int64_t dim : dims) count_ *= x.size(dim);
  // Dividing first keeps the sum of large elements finite.
  const Expr share = parameter_like(x, 1 / static_cast<double>(count_));
  const Expr pivot = detach(sum(x * share, dims, true));

  // A power of two keeps the square of a large pivot's own error finite.
  const bool is_double = x.dtype() == DType::f64;
  const double shrinking = is_double ? 0x1p-600 : 0x1p-64;
  const Expr is_large = abs(pivot) > (is_double ? 0x1p400 : 0x1p40);
  const auto if_large = [&](double factor) {
    return where(is_large, x.builder().literal(factor, x.dtype()), 1);
  };
  const Expr distance = (x - pivot) * if_large(shrinking), growth = if_large(1 / shrinking);
  const Expr drift = sum(distance, dims, true) * share;
  const Expr spread = sum(square(distance), dims, true) * share - square(drift);

  mean = with_gradient(where(isinf(pivot), pivot, pivot + drift * growth), detail::mean(x, dims, true));
  // A lone element's two gradients cancel, but only after rounding away those of its other uses.
  centred = count_ == 1 ? with_gradient(x - mean, x * 0) : x - mean;
  // Rounding may leave 128 units in the last place of a difference's terms where it should be 0.
  const Expr are_equal = spread <= (is_double ? 0x1p-45 : 0x1p-16) * square(drift);
  mean_square_ =
      with_gradient(where(are_equal, 0, spread * growth * growth), detail::mean(square(centred), dims, true));
}

Expr Moments::variance(double correction) const {
  if (correction == 0) return mean_square_;
  const auto count = static_cast<double>(count_);
  return mean_square_ * parameter_like(mean, count / std::max(0.0, count - correction));
}

Shape reduced_dims(Expr x, const std::optional<Shape>& dims) {
  Shape wrapped = dims ? wrap_dims(*dims, x.rank()) : Shape();
  std::ranges::sort(wrapped);
  return wrapped.empty() || x.rank() == 0 ? all_dims(x.rank()) : wrapped;
}

Shape for_each_axis(const Shape& values, int64_t axes, std::string_view name) {
  if (values.size() == 1) return Shape(axes, values[0]);
  if (std::ssize(values) != axes)
    fail("needs 1 or {} values for {}, but got {}", axes, name, to_string(values));
  return values;
}

Shape outermost_first(const Shape& strides) {
  Shape order = all_dims(std::ssize(strides));
  std::ranges::sort(order, {}, [&](int64_t dim) { return std::pair(-strides[dim], dim); });
  return order;
}

Expr laid_out(Expr x, const Shape& strides) {
  // The strides of dimensions of one element move nothing, but may decide the format of a later op's result.
  const bool same_format = has_channels_last(x.type()) == has_channels_last({x.dtype(), x.sizes(), strides});
  return same_format ? moved_into(x, strides) : clone(x, strides);
}

Expr moved_into(Expr x, const Shape& strides) {
  return same_layout(x.sizes(), x.strides(), strides) ? x : clone(x, strides);
}

bool has_channels_last(const TensorType& x) {
  if ((x.rank() != 4 && x.rank() != 5) || x.numel() == 0 || x.strides[1] == 0) return false;
  int64_t least = x.strides[1] * x.sizes[1];
  for (int64_t dim = x.rank() - 1; dim > 1; --dim) {
    if (x.strides[dim] < least) return false;
    least = x.strides[dim] * x.sizes[dim];
  }
  // A batch of single elements could be in either format, and counts as contiguous.
  return x.strides[0] >= least && least != x.strides[1];
}

Shape strides_in_format(const TensorType& x, std::optional<int64_t> memory_format) {
  const int64_t format = memory_format.value_or(preserve_format);
  if (format == contiguous_format) return contiguous_strides(x.sizes);
  if (format == preserve_format) return dense_strides(x);
  if (format != channels_last && format != channels_last_3d) fail("{} is not a memory format", format);
  const int64_t rank = format == channels_last ? 4 : 5;
  if (x.rank() != rank) fail("needs a {}-dim tensor to put channels last, but got {}", rank, to_string(x));
  return channels_last_strides(x.sizes);
}

Shape suggested_strides(const TensorType& x, const Shape& sizes) {
  return has_channels_last(x) ? channels_last_strides(sizes) : contiguous_strides(sizes);
}

bool fills_channels_last(const TensorType& x) {
  return same_layout(x.sizes, x.strides, channels_last_strides(x.sizes));
}

Shape suggested_strides(const TensorType& x, const Shape& sizes, int64_t axes) {
  const bool has_batch = x.rank() == axes + 2;
  Shape added;
  if (!has_batch) added.push_back(0);
  if (axes == 1) added.push_back(2);
  TensorType image = x;
  Shape result = sizes;
  for (const int64_t dim : added) {
    image.strides.insert(image.strides.begin() + dim, image.strides[dim] * image.sizes[dim]);
    image.sizes.insert(image.sizes.begin() + dim, 1);
    result.insert(result.begin() + dim, 1);
  }
  Shape strides = suggested_strides(image, result);
  for (auto dim = added.rbegin(); dim != added.rend(); ++dim) strides.erase(strides.begin() + *dim);
  return strides;
}

TensorType requested_type(const Args& args, std::optional<DType> fallback) {
  const Expr self = args.find<Expr>("self");
  const DType dtype = args.find<std::optional<DType>>("dtype").value_or(
      self ? self.dtype() : fallback.value_or(args.builder().default_dtype));
  const auto sizes = args.find<std::optional<Shape>>("size");
  if (sizes) check_sizes(*sizes);
  const TensorType like = sizes ? TensorType::contiguous(dtype, *sizes) : self.type();
  return {dtype, like.sizes, strides_in_format(like, args.find<std::optional<int64_t>>("memory_format"))};
}

Expr per_channel(Expr values, Expr x) {
  if (values.rank() != 1 || x.rank() < 2 || values.numel() != x.size(1))
    fail("needs one value for each channel of {}, but got {}", x, values);
  return along(values, 1, x.rank());
}

}  // namespace braze::detail
