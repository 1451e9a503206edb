// Small layers and helpers that saved models call, most of them in terms of other ops.

#include "ir/ops/families/layers.h"

#include <algorithm>
#include <array>

#include "ir/ops/families/moments.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// The mean and the inverse deviation over `dims`, which a normalisation gives for its backward pass.
std::array<Expr, 2> statistics(Expr x, const Shape& dims, Expr eps) {
  const Moments moments(widened(x), dims);
  return {squeeze(moments.mean, dims),
          squeeze(rsqrt(moments.variance() + cast(eps, moments.mean.dtype())), dims)};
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
  const Expr result = call(builder, "aten::batch_norm",
                           std::array{x, args[1], args[2], mean, variance, builder.constant(Scalar(training)),
                                      args.find<Expr>("momentum"), eps, builder.constant(Scalar(false))});
  const DType dtype = (args[1] ? args[1] : mean ? mean : x).dtype();
  std::vector<Expr> results = {result, full(builder, {0}, 0, dtype), full(builder, {0}, 0, dtype)};
  if (training && x.rank() >= 2) {
    Shape dims = all_dims(x.rank());
    dims.erase(dims.begin() + 1);
    results.resize(1);
    for (const Expr statistic : statistics(detach(x), dims, eps)) results.push_back(cast(statistic, dtype));
  }
  if (returns_statistics) results.insert(results.end(), {mean, variance});
  return results;
}

Results native_group_norm(const Args& args) {
  Builder& builder = args.builder();
  const Expr x = args[0], eps = args[7];
  const Expr result = call(builder, "aten::group_norm", std::array{x, args[6], args[1], args[2], eps});
  const int64_t batch = x.size(0), groups = args.get<int64_t>(6);
  const int64_t length = x.numel() / std::max<int64_t>(batch * groups, 1);
  const auto [mean, scale] = statistics(reshape(x, {batch, groups, length}), {2}, eps);
  return std::vector{result, cast(mean, x.dtype()), cast(scale, x.dtype())};
}

Expr weight_norm(Expr direction, Expr length, int64_t dim) {
  require_domain(direction.dtype(), floats);
  Shape dims = all_dims(direction.rank());
  if (dim != -1) std::erase(dims, wrap_dim(dim, direction.rank()));
  const Expr wide = widened(direction);
  return cast(wide * (cast(length, wide.dtype()) / sqrt(sum(square(wide), dims, true))), direction.dtype());
}

/// Drops whole channels.
Expr feature_dropout(Builder& builder, Expr x, double p, bool train) {
  if (!train || p == 0 || x.numel() == 0) return x;
  if (x.rank() < 2) fail("needs at least 2 dimensions, but got {}", to_string(x.type()));
  Shape sizes(x.rank(), 1);
  std::copy_n(x.sizes().begin(), 2, sizes.begin());
  return x * call(builder, "aten::dropout",
                  std::array{full(builder, sizes, 1, x.dtype()), builder.constant(Scalar(p)),
                             builder.constant(Scalar(true))});
}

Expr alpha_dropout(Expr x, double p, bool train) {
  if (train && p != 0) fail("is supported only when it is not training");
  return x;
}

Expr differences(Expr x, int64_t order, int64_t dim, Expr before, Expr after) {
  if (order < 0 || x.rank() == 0)
    fail("cannot take differences of order {} of {}", order, to_string(x.type()));
  if (order == 0) return x;
  DType dtype = x.dtype();
  for (const Expr end : {before, after})
    if (end) dtype = promote(dtype, end.dtype());
  std::vector<Expr> pieces;
  for (const Expr piece : {before, x, after})
    if (piece) pieces.push_back(cast(piece, dtype));
  if (pieces.size() > 1) x = cat(pieces, dim);
  for (; order > 0 && x.size(dim) > 0; --order) {
    const Expr later = slice(x, dim, 1, x.size(dim)), earlier = slice(x, dim, 0, x.size(dim) - 1);
    x = dtype == DType::boolean ? later != earlier : later - earlier;
  }
  return x;
}

Expr repeat_each(Expr x, int64_t repeats, std::optional<int64_t> given_dim) {
  if (!given_dim) x = reshape(x, {x.numel()});
  const Expr spaced = unsqueeze(x, wrap_dim(given_dim.value_or(0), x.rank()) + 1);
  const int64_t dim = wrap_dim(given_dim.value_or(0), x.rank());
  Shape copies = spaced.sizes(), sizes = x.sizes();
  copies[dim + 1] = repeats;
  check_sizes(copies);
  sizes[dim] *= repeats;
  return reshape(contiguous(expand(spaced, copies)), sizes);
}

Results meshgrid(std::vector<Expr> axes, const std::string& indexing) {
  if (indexing != "ij" && indexing != "xy") fail("needs an indexing of 'ij' or 'xy', but got '{}'", indexing);
  const bool swaps = indexing == "xy" && axes.size() > 1;
  if (swaps) std::swap(axes[0], axes[1]);
  Shape sizes;
  for (const Expr axis : axes) {
    require_same_dtype(axis, axes[0]);
    if (axis.rank() > 0) require_rank(axis, 1, "an axis");
    sizes.push_back(axis.numel());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    Shape own(axes.size(), 1);
    own[i] = sizes[i];
    axes[i] = expand(reshape(axes[i], own), sizes);
  }
  if (swaps) std::swap(axes[0], axes[1]);
  return axes;
}

Expr shuffle_channels(Expr x, int64_t groups) {
  if (x.rank() < 3 || groups < 1 || x.size(1) % groups != 0)
    fail("cannot divide the channels of {} into {} groups", to_string(x.type()), groups);
  Shape sizes = x.sizes();
  sizes[1] /= groups;
  sizes.insert(sizes.begin() + 1, groups);
  return laid_out(reshape(transpose(reshape(x, sizes), 1, 2), x.sizes()),
                  suggested_strides(x.type(), x.sizes()));
}

}  // namespace

void add_layers(Registry& table) {
  add_convolutions(table);
  add_pooling(table);
  add_upsampling(table);
  add_attention(table);
  add_recurrences(table);
  add_sampling(table);
  add_patches(table);
  add_geometry(table);
  add_bins(table);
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
      "running_mean, "
      "Tensor running_var, bool training, Scalar momentum, Scalar eps) -> (Tensor, Tensor, Tensor, Tensor, "
      "Tensor)",
      native_batch_norm<true>);
  table.op(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, "
      "Scalar eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
  table.op("aten::_weight_norm(Tensor v, Tensor g, int dim=0)", weight_norm);
  table.random("aten::feature_dropout[_](Tensor input, float p, bool train)", feature_dropout, Effect::view);
  table.view_or_self("aten::alpha_dropout[_](Tensor input, float p, bool train)", alpha_dropout);
  table.alias("aten::feature_alpha_dropout", "aten::alpha_dropout");
  table.op("aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)",
           differences);
  table.op("aten::repeat_interleave(Tensor self, int repeats, int? dim=None, int? output_size=None)",
           repeat_each);
  table.view("aten::meshgrid(Tensor[] tensors, str indexing='ij') -> Tensor[]", meshgrid);
  table.op("aten::channel_shuffle(Tensor self, int groups)", shuffle_channels);
}

}  // namespace braze::detail
