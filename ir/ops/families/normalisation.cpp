// Softmax and the normalisation layers. Halves are rounded once, at the end.

#include <algorithm>
#include <limits>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

template <bool logarithm>
Expr softmax(Expr input, int64_t dim, std::optional<DType> dtype) {
  input = cast_if(input, dtype);
  require_domain(input.dtype(), floats);
  const Shape dims = reduced_dims(input, Shape{dim});
  if (input.numel() == 0) return input;
  const Expr x = widened(input);
  // The result does not depend on the shift, so neither does its gradient.
  const Expr shifted = x - detach(amax(x, dims, true));
  const Expr exponential = exp(shifted);
  const Expr total = sum(exponential, dims, true);
  return contiguous(cast(logarithm ? shifted - log(total) : exponential * (1 / total), input.dtype()));
}

template <bool logarithm>
Expr softmax_to_float(Expr x, int64_t dim, bool half_to_float) {
  return softmax<logarithm>(x, dim, half_to_float ? compute_dtype(x.dtype()) : x.dtype());
}

Expr inverse_deviation(Expr variance, Expr eps) { return rsqrt(variance + cast(eps, variance.dtype())); }

/// `x * weight + bias`; either may be absent.
Expr affine(Expr x, Expr weight, Expr bias) {
  if (weight) x = x * cast(weight, x.dtype());
  return bias ? x + cast(bias, x.dtype()) : x;
}

Expr channel_values(Expr values, Expr x) { return values ? per_channel(values, x) : values; }

Expr like_input(Expr result, Expr input) {
  return laid_out(cast(result, input.dtype()), suggested_strides(input.type(), input.sizes()));
}

/// The last dimensions of `x`, which must have the sizes `shape`, as must the parameters that are present.
Shape trailing_dims(Expr x, const Shape& shape, std::initializer_list<Expr> parameters) {
  const int64_t leading = x.rank() - std::ssize(shape);
  if (shape.empty() || leading < 0 || !std::equal(shape.begin(), shape.end(), x.sizes().begin() + leading))
    fail("cannot normalise {} over last sizes of {}", x, to_string(shape));
  for (Expr parameter : parameters)
    if (parameter && parameter.sizes() != shape)
      fail("needs parameters of sizes {}, but got {}", to_string(shape), parameter);
  return spliced(all_dims(x.rank()), 0, leading, {});
}

/// The result, the mean and the inverse deviation.
std::vector<Expr> layer_norm(Expr input, const Shape& shape, Expr weight, Expr bias, Expr eps) {
  const Moments moments(floating_input(input), trailing_dims(input, shape, {weight, bias}));
  const Expr scale = inverse_deviation(moments.variance(), eps);
  return {contiguous(cast(affine(moments.centred * scale, weight, bias), input.dtype())), moments.mean,
          scale};
}

Results native_layer_norm(Expr input, const Shape& shape, Expr weight, Expr bias, Expr eps) {
  std::vector<Expr> results = layer_norm(input, shape, weight, bias, eps);
  const DType statistics = (weight ? weight : bias ? bias : input).dtype();
  for (size_t i = 1; i < results.size(); ++i) results[i] = detach(cast(results[i], statistics));
  return results;
}

Expr rms_norm(Builder& builder, Expr input, const Shape& shape, Expr weight, Expr eps) {
  const Expr x = floating_input(input);
  if (!eps)
    eps = builder.literal(x.dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon(),
                          x.dtype());
  const Expr scale = inverse_deviation(mean(square(x), trailing_dims(x, shape, {weight}), true), eps);
  return like_input(affine(x * scale, weight, {}), input);
}

Expr group_norm(Expr input, int64_t groups, Expr weight, Expr bias, Expr eps) {
  if (input.rank() < 2 || groups < 1 || input.size(1) % groups != 0)
    fail("cannot divide the channels of {} into {} groups", input, groups);
  const auto grouped = [&](Expr x) { return x ? unflatten(x, 1, {groups, x.size(1) / groups}) : x; };
  const Moments moments(floating_input(grouped(input)), spliced(all_dims(input.rank() + 1), 0, 2, {}));
  const Expr normal = moments.centred * inverse_deviation(moments.variance(), eps);
  const Expr gain = grouped(channel_values(weight, input)), shift = grouped(channel_values(bias, input));
  const Expr result = cast(affine(normal, gain, shift), input.dtype());
  return like_input(reshape(result, input.sizes()), input);
}

/// Moves `running` towards the mean over the batch of `observed`.
void update(Expr running, Expr observed, Expr momentum) {
  if (!running) return;
  const Expr old = cast(per_channel(running, observed), observed.dtype());
  const Expr rate = cast(momentum, observed.dtype());
  const Expr target = observed.size(0) == 1 ? observed : mean(observed, {0}, true);
  assign(running, reshape(detach(rate * target + (1 - rate) * old), running.sizes()));
}

/// batch_norm and instance_norm, which differ in whether the statistics span the batch.
template <bool across_batch>
Expr channel_norm(Expr input, Expr weight, Expr bias, Expr running_mean, Expr running_var, bool training,
                  Expr momentum, Expr eps) {
  if (input.numel() == 0) return input;
  if (input.rank() < 2) fail("needs at least 2 dimensions, but got {}", input);
  const Expr x = floating_input(input);
  Expr centred, variance;
  if (training) {
    const Moments moments(x, spliced(all_dims(x.rank()), 0, 2, across_batch ? Shape{0} : Shape()));
    centred = moments.centred;
    variance = moments.variance();
    update(running_mean, moments.mean, momentum);
    update(running_var, moments.variance(1), momentum);
  } else {
    if (!running_mean || !running_var) fail("needs running statistics when it is not training");
    centred = x - detach(cast(per_channel(running_mean, x), x.dtype()));
    variance = detach(cast(per_channel(running_var, x), x.dtype()));
  }
  const Expr scale = affine(inverse_deviation(variance, eps), channel_values(weight, x), {});
  const Expr result = affine(centred, scale, channel_values(bias, x));
  return across_batch ? like_input(result, input) : contiguous(cast(result, input.dtype()));
}

/// The mean and the inverse deviation over `dims`, which a normalisation gives for its backward pass.
std::array<Expr, 2> statistics(Expr x, const Shape& dims, Expr eps) {
  const Moments moments(widened(x), dims);
  return {squeeze(moments.mean, dims), squeeze(inverse_deviation(moments.variance(), eps), dims)};
}

/// The result, and the batch's mean and inverse deviation, which are empty unless it is training.
/// If it `returns_statistics`, the new running ones follow, and the arguments are not written.
template <bool returns_statistics>
Results native_batch_norm(const Args& args) {
  Builder& builder = args.builder();
  const Expr x = args[0], eps = args.find<Expr>("eps");
  const bool training = args.find<bool>("training");
  Expr mean = args.find<Expr>("running_mean"), variance = args.find<Expr>("running_var");
  if (returns_statistics) {
    mean = clone(mean);
    variance = clone(variance);
  }
  const Expr result = call("aten::batch_norm", x, args[1], args[2], mean, variance, training,
                           args.find<Expr>("momentum"), eps, false);
  const DType dtype = (args[1] ? args[1] : mean ? mean : x).dtype();
  std::vector<Expr> results = {result, full(builder, {0}, 0, dtype), full(builder, {0}, 0, dtype)};
  if (training && x.rank() >= 2) {
    const Shape dims = spliced(all_dims(x.rank()), 1, 1, {});
    results.resize(1);
    for (const Expr statistic : statistics(detach(x), dims, eps)) results.push_back(cast(statistic, dtype));
  }
  if (returns_statistics) results.insert(results.end(), {mean, variance});
  return results;
}

Results native_group_norm(const Args& args) {
  const Expr x = args[0], eps = args[7];
  const Expr result = call("aten::group_norm", x, args[6], args[1], args[2], eps);
  const int64_t batch = x.size(0), groups = args.get<int64_t>(6);
  const int64_t length = x.numel() / std::max<int64_t>(batch * groups, 1);
  const auto [mean, scale] = statistics(reshape(x, {batch, groups, length}), {2}, eps);
  return std::vector{result, cast(mean, x.dtype()), cast(scale, x.dtype())};
}

Expr weight_norm(Expr direction, Expr length, int64_t dim) {
  const Expr wide = floating_input(direction);
  Shape dims = all_dims(direction.rank());
  if (dim != -1) std::erase(dims, wrap_dim(dim, direction.rank()));
  return cast(wide * (cast(length, wide.dtype()) / sqrt(sum(square(wide), dims, true))), direction.dtype());
}

}  // namespace

void add_normalisations(Registry& table) {
  table.op("aten::softmax(Tensor self, int dim, int? dtype=None)", softmax<false>);
  table.op("aten::log_softmax(Tensor self, int dim, int? dtype=None)", softmax<true>);
  table.op("aten::_softmax(Tensor self, int dim, bool half_to_float)", softmax_to_float<false>);
  table.op("aten::_log_softmax(Tensor self, int dim, bool half_to_float)", softmax_to_float<true>);
  table.op(
      "aten::layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
      "Scalar eps=1e-05, bool cudnn_enable=True)",
      [](Expr input, const Shape& shape, Expr weight, Expr bias, Expr eps) {
        return layer_norm(input, shape, weight, bias, eps)[0];
      });
  table.op(
      "aten::native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, "
      "Scalar eps) -> (Tensor, Tensor, Tensor)",
      native_layer_norm);
  table.op("aten::rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Scalar? eps=None)",
           rms_norm);
  table.op(
      "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, "
      "Scalar eps=1e-05, bool cudnn_enabled=True)",
      group_norm);
  constexpr std::string_view parameters =
      "(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool "
      "training, Scalar momentum, Scalar eps, bool cudnn_enabled)";
  table.op(fmt::format("aten::batch_norm{}", parameters), channel_norm<true>, Effect::updates);
  table.op(fmt::format("aten::instance_norm{}", parameters), channel_norm<false>, Effect::updates);

  const auto batch_norm = [&](std::string_view name, std::string_view middle, Effect effect) {
    table.op(
        fmt::format("aten::{}(Tensor input, Tensor? weight, Tensor? bias, {}, Scalar momentum, Scalar eps) "
                    "-> (Tensor, Tensor, Tensor)",
                    name, middle),
        native_batch_norm<false>, effect);
  };
  batch_norm("native_batch_norm", "Tensor? running_mean, Tensor? running_var, bool training",
             Effect::updates);
  batch_norm("_native_batch_norm_legit", "Tensor running_mean, Tensor running_var, bool training",
             Effect::updates);
  batch_norm("_native_batch_norm_legit", "bool training", Effect::fresh);
  batch_norm("_native_batch_norm_legit_no_training", "Tensor running_mean, Tensor running_var",
             Effect::fresh);
  table.op(
      "aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor "
      "running_mean, Tensor running_var, bool training, Scalar momentum, Scalar eps) -> (Tensor, Tensor, "
      "Tensor, Tensor, "
      "Tensor)",
      native_batch_norm<true>);
  table.op(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, "
      "Scalar eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
  table.op("aten::_weight_norm(Tensor v, Tensor g, int dim=0)", weight_norm);
}

}  // namespace braze::detail
