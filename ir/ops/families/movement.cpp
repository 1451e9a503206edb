// Ops that rearrange elements into new memory.

#include <algorithm>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// Channels stay last if every tensor has them so.
Shape joined_strides(const std::vector<Expr>& tensors, const Shape& sizes) {
  const bool agree = std::ranges::all_of(tensors, [](Expr x) { return has_channels_last(x.type()); });
  return agree ? suggested_strides(tensors[0].type(), sizes) : contiguous_strides(sizes);
}

Expr concatenate(const std::vector<Expr>& tensors, int64_t dim) {
  if (tensors.empty()) fail("needs at least one tensor");
  DType dtype = tensors[0].dtype();
  for (Expr x : tensors) dtype = promote(dtype, x.dtype());
  std::vector<Expr> pieces;
  // PyTorch skips an empty vector, whatever the other tensors' rank.
  for (Expr x : tensors)
    if (x.sizes() != Shape{0}) pieces.push_back(cast(x, dtype));
  if (pieces.empty()) return full(tensors[0].builder(), {0}, 0, dtype);
  const Expr result = cat(pieces, dim);
  return laid_out(result, joined_strides(tensors, result.sizes()));
}

Expr concatenate_arguments(const Args& args) {
  std::vector<Expr> pieces;
  while (pieces.size() < args.size() && args[pieces.size()].is_tensor())
    pieces.push_back(args[pieces.size()]);
  if (pieces.size() + 1 != args.size()) fail("needs tensors and then a dimension");
  return concatenate(pieces, args.get<int64_t>(pieces.size()));
}

Expr stack(const std::vector<Expr>& tensors, int64_t dim) {
  std::vector<Expr> pieces;
  for (Expr x : tensors) {
    if (x.sizes() != tensors[0].sizes()) fail("needs tensors of one shape, but got {} and {}", tensors[0], x);
    pieces.push_back(unsqueeze(x, dim));
  }
  const Expr result = concatenate(pieces, dim);
  dim = wrap_dim(dim, result.rank());
  if (dim + 1 == result.rank()) return result;
  // Elsewhere PyTorch joins the tensors as they are, and splits the joined dimension.
  const Shape sizes = with_size(tensors[0].sizes(), dim, tensors[0].size(dim) * std::ssize(tensors));
  return laid_out(result, view_strides(sizes, joined_strides(tensors, sizes), result.sizes()).value());
}

/// hstack and vstack, which first give each tensor at least `rank` dimensions.
template <int rank>
Expr join_at_rank(std::vector<Expr> tensors) {
  for (Expr& x : tensors)
    while (x.rank() < rank) x = unsqueeze(x, 0);
  return concatenate(tensors, rank == 1 && !tensors.empty() && tensors[0].rank() > 1 ? 1 : 0);
}

/// A copy of `x` with its strides, gaps and all, since those decide whether a later reshape is a view. The
/// copy of an expanded tensor is dense.
Expr copy_with_gaps(Expr x) {
  const Shape &sizes = x.sizes(), &strides = x.strides();
  const Shape order = outermost_first(strides);
  const auto is_expanded = [&](int64_t dim) { return sizes[dim] > 1 && strides[dim] == 0; };
  if (is_dense(sizes, strides) || std::ranges::any_of(order, is_expanded)) return clone(x);
  if (may_overlap_itself(sizes, strides))
    fail("cannot write to a tensor whose elements share memory: {} has strides {}", x, to_string(strides));
  // Each dimension, from the outermost, cuts what is left of the memory into windows.
  Expr windows = clone(full(x.builder(), {extent(sizes, strides)}, 0, x.dtype()));
  for (const int64_t dim : order)
    if (sizes[dim] > 1)
      windows = unfold(windows, -1, windows.size(-1) - (sizes[dim] - 1) * strides[dim], strides[dim]);
  return assign(permute(reshape(windows, permuted(sizes, order)), inverse_permutation(order)), x);
}

/// What export turns a write through a view into: a copy of `self`, with `src` where that view shows.
Expr with_view_replaced(const Args& args) {
  const std::string& name = args.row().name;
  const Expr source = args[1], copy = copy_with_gaps(args[0]);
  std::vector<Expr> arguments = {copy};
  for (size_t i = 2; i < args.size(); ++i) arguments.push_back(args[i]);
  const Expr view = call(args.builder(), name.substr(0, name.rfind('_')), arguments);
  if (source.sizes() != view.sizes()) fail("cannot put {} in place of {}", source, view);
  assign(view, source);
  return copy;
}

Expr repeat(Expr x, const Shape& repeats) {
  const int64_t added = std::ssize(repeats) - x.rank();
  if (added < 0) fail("needs a count for each dimension of {}, but got {}", x, to_string(repeats));
  // Each dimension gets one in front of it that counts the copies.
  Shape single, copies, sizes;
  for (int64_t dim = 0; dim < std::ssize(repeats); ++dim) {
    const int64_t size = dim < added ? 1 : x.size(dim - added);
    check_sizes({repeats[dim], size});
    single.insert(single.end(), {1, size});
    copies.insert(copies.end(), {repeats[dim], size});
    sizes.push_back(repeats[dim] * size);
  }
  return reshape(contiguous(expand(reshape(x, single), copies)), sizes);
}

Expr repeat_each(Expr x, int64_t repeats, std::optional<int64_t> given_dim) {
  if (!given_dim) x = reshape(x, {x.numel()});
  const int64_t dim = wrap_dim(given_dim.value_or(0), x.rank());
  const Expr spaced = unsqueeze(x, dim + 1);
  const Expr copies = expand(spaced, with_size(spaced.sizes(), dim + 1, repeats));
  return reshape(contiguous(copies), with_size(x.sizes(), dim, x.size(dim) * repeats));
}

Expr tile(Expr x, Shape repeats) {
  if (std::ssize(repeats) < x.rank()) repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  return repeat(x, repeats);
}

/// `x` where an element's column less its row is on the `side` of `diagonal`, and zero elsewhere.
template <Pointwise side>
Expr triangle(Builder& builder, Expr x, int64_t diagonal) {
  if (x.rank() < 2) fail("needs at least 2 dimensions, but got {}", x);
  const Expr column = positions(x, -1);
  const Expr kept = apply(side, column - positions(x, -2), builder.parameter(diagonal, DType::i64));
  return contiguous(where(kept, x, builder.literal(0, x.dtype())));
}

Expr shuffle_channels(Expr x, int64_t groups) {
  if (x.rank() < 3 || groups < 1 || x.size(1) % groups != 0)
    fail("cannot divide the channels of {} into {} groups", x, groups);
  const Expr grouped = unflatten(x, 1, {groups, x.size(1) / groups});
  return laid_out(reshape(transpose(grouped, 1, 2), x.sizes()), suggested_strides(x.type(), x.sizes()));
}

/// Moves squares of `side` x `side` from the channels into the last two dimensions, or back.
template <bool into_space>
Expr shuffle_pixels(Expr x, int64_t side) {
  if (x.rank() < 3 || side < 1 || side >= 1 << 24 ||
      (into_space ? x.size(-3) % (side * side) : x.size(-2) % side + x.size(-1) % side) != 0)
    fail("cannot rearrange {} by a factor of {}", x, side);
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

Expr differences(Expr x, int64_t order, int64_t dim, Expr before, Expr after) {
  if (order < 0 || x.rank() == 0) fail("cannot take differences of order {} of {}", order, x);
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

}  // namespace

void add_movement(Registry& table) {
  table.op("aten::cat(Tensor[] tensors, int dim=0)", concatenate);
  table.alias("aten::concat", "aten::cat");
  table.alias("aten::concatenate", "aten::cat");
  table.op("prim::VarConcat(Any... tensors_and_dim)", concatenate_arguments);
  table.op("aten::stack(Tensor[] tensors, int dim=0)", stack);
  table.op("aten::hstack(Tensor[] tensors)", join_at_rank<1>);
  table.op("aten::vstack(Tensor[] tensors)", join_at_rank<2>);
  table.op(
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int step=1)",
      with_view_replaced);
  table.op("aten::select_scatter(Tensor self, Tensor src, int dim, int index)", with_view_replaced);
  table.op("aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1)",
           with_view_replaced);
  table.op("aten::flip(Tensor self, int[] dims)", flip);
  table.op("aten::repeat(Tensor self, int[] repeats)", repeat);
  table.op("aten::tile(Tensor self, int[] dims)", tile);
  table.op("aten::tril[_](Tensor self, int diagonal=0)", triangle<Pointwise::le>);
  table.op("aten::triu[_](Tensor self, int diagonal=0)", triangle<Pointwise::ge>);
  table.op("aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)",
           differences);
  table.op("aten::repeat_interleave(Tensor self, int repeats, int? dim=None, int? output_size=None)",
           repeat_each);
  table.op("aten::channel_shuffle(Tensor self, int groups)", shuffle_channels);
  table.op("aten::pixel_shuffle(Tensor self, int upscale_factor)", shuffle_pixels<true>);
  table.op("aten::pixel_unshuffle(Tensor self, int downscale_factor)", shuffle_pixels<false>);
}

}  // namespace braze::detail
