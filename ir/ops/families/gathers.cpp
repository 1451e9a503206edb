// Ops that read through indices.

#include "ir/ops/families/subscript.h"
#include "ir/ops/inner_gradients.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

Expr index(const Args& args) {
  const std::vector<Expr> entries = optional_tensors(args[1]);
  for (const Expr entry : entries)
    if (entry && is_mask(entry))
      fail(
          "cannot read through the mask {}: the size of the result would depend on data. Use where or "
          "masked_fill, or pass the positions as indices",
          entry);
  const Subscript subscript(args[0], entries, args.row().name);
  const Expr result = reshape(gather(subscript.arranged, subscript.indices, subscript.dims), subscript.sizes);
  return laid_out(result, subscript.result_strides());
}

/// The slices of `x` along `dim` at the elements of a checked `index`, whose dimensions take that one's
/// place.
Expr slices_at(Expr x, int64_t dim, Expr index) {
  const int64_t added = std::max<int64_t>(index.rank() - 1, 0);
  const Shape sizes = spliced(x.sizes(), dim, 0, Shape(added, 1));
  const Shape index_sizes = spliced(Shape(x.rank(), 1), dim, index.rank() - added, index.sizes());
  const Expr slices = gather(reshape(x, sizes), {reshape(index, index_sizes)}, {dim + added});
  return index.rank() == 0 ? squeeze(slices, {dim}) : slices;
}

Expr index_select(Expr self, int64_t dim, Expr index) {
  if (index.rank() > 1 || (self.rank() == 0 && index.numel() != 1))
    fail("cannot index {} with {}", self, index);
  const Expr x = at_least_1d(self);
  dim = wrap_dim(dim, x.rank());
  const Expr slices =
      slices_at(x, dim, checked_index(at_least_1d(index), x, dim, false, "aten::index_select"));
  return self.rank() == 0 ? reshape(slices, {}) : slices;
}

Expr gather_elements(Expr self, int64_t dim, Expr given) {
  Expr x = at_least_1d(self);
  dim = wrap_dim(dim, x.rank());
  if (given.numel() == 0) return full(x.builder(), given.sizes(), 0, x.dtype());
  const Expr index = checked_index(at_least_1d(given), x, dim, false, "aten::gather");
  for (int64_t d = 0; d < x.rank(); ++d) {
    if (index.rank() != x.rank() || (d != dim && index.size(d) > x.size(d)))
      fail("needs an index of the rank of {} and no larger outside dimension {}, but got {}", self, dim,
           given);
    if (d != dim) x = slice(x, d, 0, index.size(d));
  }
  return reshape(gather(x, {index}, {dim}), given.sizes());
}

Expr take(Expr x, Expr index, std::string_view op) {
  const Expr flat = reshape(x, {x.numel()});
  return slices_at(flat, 0, checked_index(index, flat, 0, true, op));
}

Expr take_along_dim(Expr x, Expr index, std::optional<int64_t> dim) {
  constexpr std::string_view op = "aten::take_along_dim";
  if (!dim) return take(x, reshape(index, {index.numel()}), op);
  if (index.rank() != x.rank()) fail("needs an index of the rank of {}, but got {}", x, index);
  const Expr rows = at_least_1d(x);
  const Expr taken = gather(rows, {checked_index(at_least_1d(index), rows, *dim, true, op)}, {*dim});
  return x.rank() == 0 ? reshape(taken, {}) : taken;
}

Expr embedding(Expr weight, Expr given, int64_t padding, bool scale_grad_by_freq) {
  require_rank(weight, 2, "weight");
  const Expr index = checked_index(given, weight, 0, false, "aten::embedding");
  const Expr rows = slices_at(weight, 0, index);
  if (!is_floating(weight.dtype()) || (padding < 0 && !scale_grad_by_freq)) return rows;

  Builder& builder = weight.builder();
  Expr surrogate = rows;
  if (scale_grad_by_freq) {
    const Expr uses = scatter_add(full(builder, {weight.size(0)}, 0, DType::i64),
                                  builder.literal(1, DType::i64), {reshape(index, {index.numel()})}, {0});
    surrogate = rows / unsqueeze(slices_at(uses, 0, index), -1);
  }
  if (padding >= 0) surrogate = where(unsqueeze(index == padding, -1), 0, surrogate);
  return with_reverse_gradient(rows, surrogate);  // As in PyTorch, tangents heed neither option.
}

Expr one_hot(Builder& builder, Expr labels, int64_t classes) {
  if (classes < 1)
    fail("needs a positive num_classes, but got {}: the size of the result would depend on data", classes);
  const Expr columns = iota(builder, classes);
  const Expr index = checked_index(labels, columns, 0, false, "aten::one_hot");
  return contiguous(cast(unsqueeze(index, -1) == columns, DType::i64));
}

}  // namespace

void add_gathers(Registry& table) {
  table.op("aten::index(Tensor self, List indices)", index);
  table.alias("aten::_unsafe_index", "aten::index");
  table.op("aten::index_select(Tensor self, int dim, Tensor index)", index_select);
  table.op("aten::gather(Tensor self, int dim, Tensor index, bool sparse_grad=False)", gather_elements);
  table.op("aten::take(Tensor self, Tensor index)",
           [](Expr x, Expr index) { return take(x, index, "aten::take"); });
  table.op("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None)", take_along_dim);
  table.op(
      "aten::embedding(Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, "
      "bool sparse=False)",
      embedding);
  table.op("aten::one_hot(Tensor self, int num_classes=-1)", one_hot);
}

}  // namespace braze::detail
