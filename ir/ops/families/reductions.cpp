// Sums, extremes and their positions, variances and norms.

#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

using Dims = std::optional<Shape>;
using MaybeDType = std::optional<DType>;

/// The result of a reduction that kept `dims`, in the form that the caller asked for.
Expr finish(Expr kept, DType dtype, const Shape& dims, bool keepdim) {
  const Expr result = cast(kept, dtype);
  return keepdim ? result : squeeze(result, dims);
}

/// sum and prod, which widen integers unless they are given a dtype.
template <Reduction reduction>
Expr accumulate(const Args& args) {
  const Expr x = args[0];
  const DType dtype = args.find<MaybeDType>("dtype").value_or(total_dtype(x));
  return reduce(reduction, cast(x, dtype), reduced_dims(x, args.find<Dims>("dim")),
                args.find<bool>("keepdim"));
}

Expr average(const Args& args) {
  const Expr x = args[0];
  const DType dtype = args.find<MaybeDType>("dtype").value_or(x.dtype());
  require_domain(dtype, floats);
  const Shape dims = reduced_dims(x, args.find<Dims>("dim"));
  return cast(mean(cast(x, compute_dtype(dtype)), dims, args.find<bool>("keepdim")), dtype);
}

template <Reduction reduction>
Expr extreme(const Args& args) {
  return reduce(reduction, args[0], reduced_dims(args[0], args.find<Dims>("dim")),
                args.find<bool>("keepdim"));
}

/// any and all. Here an empty list of dimensions reduces nothing.
template <Reduction reduction>
Expr quantify(Builder& builder, Expr x, const Dims& given, bool keepdim) {
  const Shape dims = given && given->empty() ? Shape() : reduced_dims(x, given);
  const DType dtype = x.dtype() == DType::u8 ? DType::u8 : DType::boolean;
  if (x.numel() > 0)
    return finish(reduce(reduction, cast(x, DType::boolean), dims, true), dtype, dims, keepdim);
  Shape sizes = x.sizes();
  for (int64_t dim : dims) sizes[dim] = 1;
  return finish(full(builder, sizes, reduction == Reduction::amin, dtype), dtype, dims, keepdim);
}

/// The least of `index` over the elements that equal `best` or are NaN.
Expr first_match(Expr x, Expr best, Expr index, const Shape& dims) {
  const Expr equal = x == best;
  const Expr matches = is_floating(x.dtype()) ? equal | isnan(x) : equal;
  return amin(where(matches, index, x.builder().count(x, dims)), dims, true);
}

template <Reduction reduction>
Expr position_of_extreme(Builder& builder, Expr x, std::optional<int64_t> dim, bool keepdim) {
  require_domain(x.dtype(), numbers);
  const Shape dims = reduced_dims(x, dim ? Dims(Shape{*dim}) : std::nullopt);
  const Expr best = reduce(reduction, x, dims, true);
  const Expr index = dim ? positions(x, *dim) : reshape(iota(builder, x.numel()), x.sizes());
  return finish(first_match(x, best, index, dims), DType::i64, dims, keepdim);
}

/// max and min along a dimension. The gradient goes to the reported index alone.
template <Reduction reduction>
Results extreme_with_position(Expr x, int64_t dim, bool keepdim) {
  const Shape dims = reduced_dims(x, Shape{dim});
  const Expr index = positions(x, dim);
  Expr best = reduce(reduction, x, dims, true);
  const Expr position = first_match(x, best, index, dims);
  if (is_floating(x.dtype())) best = with_gradient(best, sum(where(index == position, x, 0), dims, true));
  return std::vector{finish(best, x.dtype(), dims, keepdim), finish(position, DType::i64, dims, keepdim)};
}

Expr logsumexp(Expr input, const Shape& given, bool keepdim) {
  const DType dtype = is_floating(input.dtype()) ? input.dtype() : input.builder().default_dtype;
  const Expr x = cast(input, compute_dtype(dtype));
  const Shape dims = reduced_dims(x, given);
  if (x.numel() == 0) return finish(log(sum(x, dims, true)), dtype, dims, keepdim);
  const Expr peak = detach(amax(x, dims, true));
  const Expr shift = where(isinf(peak), 0, peak);
  return finish(log(sum(exp(x - shift), dims, true)) + shift, dtype, dims, keepdim);
}

/// var, std, var_mean and std_mean, in all of their overloads.
template <bool root>
Results spread(const Args& args) {
  const Expr x = args[0];
  require_domain(x.dtype(), floats);
  const Shape dims = reduced_dims(x, args.find<Dims>("dim"));
  const double correction = args.find<std::optional<double>>("correction")
                                .value_or(args.find<std::optional<bool>>("unbiased").value_or(true));
  const bool keepdim = args.find<bool>("keepdim");
  // Squares leave a float's range long before a deviation does. PyTorch's CPU takes them in float64 too.
  const Moments moments(cast(x, DType::f64), dims);
  const Expr variance = moments.variance(correction);
  Results results = finish(root ? guarded_sqrt(variance) : variance, x.dtype(), dims, keepdim);
  if (args.row().results == 2) results.tensors.push_back(finish(moments.mean, x.dtype(), dims, keepdim));
  return results;
}

/// `pow(x, exponent)` for `x` of at least 0, with a derivative of 0 at 0 in both modes.
Expr guarded_pow(Expr x, double exponent) {
  const Expr is_zero = x == 0;
  return where(is_zero, exponent < 0 ? HUGE_VAL : 0, pow(where(is_zero, 1, x), parameter_like(x, exponent)));
}

Expr norm_over(Expr x, double order, const Shape& dims) {
  if (order == 2) return guarded_sqrt(sum(square(x), dims, true));
  if (order == 1) return sum(abs(x), dims, true);
  if (order == 0) return sum(cast(x != 0, x.dtype()), dims, true);
  if (std::isinf(order)) return reduce(order > 0 ? Reduction::amax : Reduction::amin, abs(x), dims, true);
  return guarded_pow(sum(guarded_pow(abs(x), order), dims, true), 1 / order);
}

Expr vector_norm(const Args& args) {
  require_domain(args[0].dtype(), floats);
  const Expr x = cast_if(args[0], args.find<MaybeDType>("dtype"));
  require_domain(x.dtype(), floats);
  const Shape dims = reduced_dims(x, args.find<Dims>("dim"));
  const double order = args.find<std::optional<double>>("ord").value_or(2);
  return finish(norm_over(widened(x), order, dims), x.dtype(), dims, args.find<bool>("keepdim"));
}

}  // namespace

void add_reductions(Registry& table) {
  using enum Reduction;
  for (std::string_view parameters :
       {"int? dtype=None", "int[1]? dim, bool keepdim=False, int? dtype=None"}) {
    table.op(fmt::format("aten::sum(Tensor self, {})", parameters), accumulate<sum>);
    table.op(fmt::format("aten::prod(Tensor self, {})", parameters), accumulate<prod>);
    table.op(fmt::format("aten::mean(Tensor self, {})", parameters), average);
  }
  table.op("braze::prod(Tensor self, int[] dim, bool keepdim)", accumulate<prod>);
  table.view_or_self("aten::sum_to_size(Tensor self, int[] size)", [](Expr x, const Shape& sizes) {
    const bool is_summed = sizes.empty() || sizes != x.sizes();
    return sum_to(is_summed && !is_floating(x.dtype()) ? cast(x, DType::i64) : x, sizes);
  });

  table.op("aten::amax(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<amax>);
  table.op("aten::amin(Tensor self, int[1] dim=[], bool keepdim=False)", extreme<amin>);
  table.op("aten::max(Tensor self)", extreme<amax>);
  table.op("aten::min(Tensor self)", extreme<amin>);
  table.op("aten::max(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
           extreme_with_position<amax>);
  table.op("aten::min(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
           extreme_with_position<amin>);
  table.op("aten::argmax(Tensor self, int? dim=None, bool keepdim=False)", position_of_extreme<amax>);
  table.op("aten::argmin(Tensor self, int? dim=None, bool keepdim=False)", position_of_extreme<amin>);
  table.op("aten::any(Tensor self, int[1]? dim=None, bool keepdim=False)", quantify<amax>);
  table.op("aten::all(Tensor self, int[1]? dim=None, bool keepdim=False)", quantify<amin>);
  table.op("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False)", logsumexp);

  for (std::string_view parameters :
       {"bool unbiased=True", "int[1]? dim, bool unbiased=True, bool keepdim=False",
        "int[1]? dim, float? correction, bool keepdim=False"}) {
    table.op(fmt::format("aten::var(Tensor self, {})", parameters), spread<false>);
    table.op(fmt::format("aten::std(Tensor self, {})", parameters), spread<true>);
    table.op(fmt::format("aten::var_mean(Tensor self, {}) -> (Tensor, Tensor)", parameters), spread<false>);
    table.op(fmt::format("aten::std_mean(Tensor self, {}) -> (Tensor, Tensor)", parameters), spread<true>);
  }
  table.op(
      "aten::linalg_vector_norm(Tensor self, float ord=2, int[1]? dim=None, bool keepdim=False, int? "
      "dtype=None)",
      vector_norm);
  table.op("aten::norm(Tensor self, float? ord=2, int? dtype=None)", vector_norm);
  table.op("aten::norm(Tensor self, float? ord, int[1] dim, bool keepdim=False, int? dtype=None)",
           vector_norm);
  table.op(
      "aten::linalg_norm(Tensor self, float? ord=None, int[1]? dim=None, bool keepdim=False, int? "
      "dtype=None)",
      [](const Args& args) {
        if (args[1] && reduced_dims(args[0], args.find<Dims>("dim")).size() != 1)
          fail("matrix norms other than Frobenius's are not supported");
        return vector_norm(args);
      });
  table.op("aten::frobenius_norm(Tensor self, int[1] dim, bool keepdim=False)", vector_norm);
}

}  // namespace braze::detail
