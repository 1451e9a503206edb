#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"
#include "ir/ops/registry.h"

// What the families of tensor ops are written in: the builder, the registry, and the helpers that they share.

namespace braze::detail {

/// The frame of an elementwise composite: promotion on the way in, one rounding on the way out.
class Elementwise {
 public:
  /// Throws an Error if the operands do not broadcast, or their dtype is not in `domain`.
  Elementwise(std::vector<Expr> operands, Promotion promotion, int domain);

  /// The dtype that the operands meet in.
  DType dtype() const { return dtype_; }
  /// A tensor or number as a tensor of the compute dtype.
  Expr widen(Expr x) const;
  /// `result` with the dtype, sizes and strides that eager PyTorch gives.
  Expr finish(Expr result) const;

 private:
  DType dtype_;
  TensorType result_;
};

/// Calls an op of one result by name, on Exprs, numbers and Shapes.
template <class... Rest>
Expr call(std::string_view name, Expr first, const Rest&... rest) {
  [[maybe_unused]] const auto lift = [&]<class T>(const T& x) {
    if constexpr (std::is_same_v<T, Expr>)
      return x;
    else
      return first.builder().constant(x);
  };
  return call(first.builder(), name, std::array{first, lift(rest)...});
}

/// Throws an Error unless `dtype` is in `domain`.
void require_domain(DType dtype, int domain);
void require_same_dtype(Expr a, Expr b);
void require_rank(Expr x, int64_t rank, std::string_view name);

/// `x`, which must be floating, in the dtype that arithmetic on it is done in.
Expr floating_input(Expr x);
/// The dtype in which PyTorch sums or multiplies the elements of `x`.
inline DType total_dtype(Expr x) { return is_floating(x.dtype()) ? x.dtype() : DType::i64; }
/// `x`, cast if a dtype is given.
inline Expr cast_if(Expr x, std::optional<DType> dtype) { return dtype ? cast(x, *dtype) : x; }
/// A number or 0-dim tensor as an element of `dtype`. Refuses a constant that an integer dtype cannot hold.
Expr element(Expr value, DType dtype);

/// A number that planning read, as a parameter of the dtype that arithmetic on `x` is done in. Another value
/// then needs another plan, but no other kernel.
inline Expr parameter_like(Expr x, double value) {
  return x.builder().parameter(value, compute_dtype(x.dtype()));
}

/// A constant whose element at each row-major position is `element(position)`.
template <class Element>
Expr tabulate(Builder& builder, DType dtype, const Shape& sizes, const Element& element) {
  HostTensor table(dtype, sizes);
  for (int64_t i = 0, count = numel(sizes); i < count; ++i) table.set(i, element(i));
  return builder.literal(std::move(table));
}

/// Whether `x` is a constant that equals `value`.
bool is_constant(Expr x, double value);
/// `x * factor`, or `x` if the factor is the constant 1.
Expr scaled(Expr x, Expr factor);
inline Expr square(Expr x) { return x * x; }
Expr isinf(Expr x);
/// The square root, with a derivative of 0 at 0. Forward mode meets a mask before the root's slope, and
/// reverse mode after it, so the slope is kept finite too.
Expr guarded_sqrt(Expr x);
/// `x` within its bounds, either of which may be absent; all have one dtype. The gradient passes at a bound.
Expr clamp(Expr x, Expr low, Expr high);
inline Expr leaky_relu(Expr x, Expr slope) { return where(x > 0, x, x * slope); }
/// log(sigmoid(x)), without overflow.
Expr log_sigmoid(Expr x);

/// A tensor's mean and its distance from it, over some dimensions, which are kept. Where all the elements are
/// equal, the mean is exactly that value, and the distances and the variance are exactly 0.
class Moments {
 public:
  /// `x` is of a floating compute dtype.
  Moments(Expr x, const Shape& dims);
  /// The sum of squared distances, over the count less `correction`.
  Expr variance(double correction = 0) const;

  Expr mean, centred;

 private:
  Expr mean_square_;  ///< Of the distances.
  int64_t count_ = 1;
};

/// The dimensions that a reduction's `dim` names, wrapped and sorted: all of them for None or an empty list.
Shape reduced_dims(Expr x, const std::optional<Shape>& dims);
/// One value for each of `axes` spatial dimensions; a single one stands for all.
Shape for_each_axis(const Shape& values, int64_t axes, std::string_view name);
/// The dimensions in the order of their strides, the largest first.
Shape outermost_first(const Shape& strides);

/// `x` with these dense strides; a copy unless it has them.
Expr laid_out(Expr x, const Shape& strides);
/// `x` with its elements where these dense strides put them; a copy only if one of them has to move.
Expr moved_into(Expr x, const Shape& strides);
/// Whether PyTorch takes `x` to have its channels last: they are innermost and the other dimensions are in
/// order, with gaps or without. The strides of dimensions of one element count too.
bool has_channels_last(const TensorType& x);
/// The strides of a new tensor like `x` in one of PyTorch's memory formats; by default, that of `x`.
Shape strides_in_format(const TensorType& x, std::optional<int64_t> memory_format);
/// Channels last if `x` is stored so, else contiguous: the layout of what a normalisation or padding gives.
Shape suggested_strides(const TensorType& x, const Shape& sizes);
/// The suggested strides of a layer over `axes` spatial dimensions, which takes a tensor without a batch as a
/// batch of one, and a signal as an image of one row.
Shape suggested_strides(const TensorType& x, const Shape& sizes, int64_t axes);
/// Whether `x`, of 4 or 5 dimensions, is dense with its channels last.
bool fills_channels_last(const TensorType& x);
/// The type that the arguments `self`, `size`, `dtype` and `memory_format` of a factory ask for. What they
/// leave open is taken from `self` if there is one, and the dtype otherwise is `fallback` or the default
/// dtype.
TensorType requested_type(const Args& args, std::optional<DType> fallback = {});
/// A tensor of one value for each channel, shaped to broadcast along dimension 1 of `x`.
Expr per_channel(Expr values, Expr x);

}  // namespace braze::detail
