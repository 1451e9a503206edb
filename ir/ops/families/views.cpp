// Ops whose results show their operand's memory.

#include <algorithm>
#include <limits>
#include <utility>

#include "ir/base/limits.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

using Tensors = std::vector<Expr>;
using Bound = std::optional<int64_t>;

/// `sizes`, with a -1 replaced by what gives `count` elements.
Shape infer_sizes(const Shape& sizes, int64_t count) {
  Shape result = sizes;
  const auto open = std::ranges::find(result, -1);
  if (open != result.end()) *open = 1;
  check_sizes(result);
  const int64_t known = numel(result);
  if (open == result.end() ? known != count : known == 0 || count % known != 0)
    fail("cannot arrange {} elements as {}", count, to_string(sizes));
  if (open != result.end()) *open = count / known;
  return result;
}

Expr view(Expr x, const Shape& requested) {
  const Shape sizes = infer_sizes(requested, x.numel());
  if (!view_strides(x.sizes(), x.strides(), sizes))
    fail("cannot show {} with strides {} as {} without a copy; use reshape", x, to_string(x.strides()),
         to_string(sizes));
  return reshape(x, sizes);
}

Expr flatten_dims(Expr x, int64_t first, int64_t last) {
  first = wrap_dim(first, x.rank());
  last = wrap_dim(last, x.rank());
  if (first > last) fail("cannot flatten from dimension {} back to {}", first, last);
  if (x.rank() == 0) return reshape(x, {1});
  const int64_t merged = numel({x.sizes().begin() + first, x.sizes().begin() + last + 1});
  return reshape(x, spliced(x.sizes(), first, last - first + 1, {merged}));
}

int64_t length_along(Expr x, int64_t dim) {
  if (x.rank() == 0) fail("cannot be applied to a 0-dim tensor");
  return x.size(dim);
}

Expr unflatten_dim(Expr x, int64_t dim, const Shape& sizes) {
  if (sizes.empty()) fail("needs at least one size");
  dim = wrap_dim(dim, x.rank());
  return unflatten(x, dim, infer_sizes(sizes, length_along(x, dim)));
}

Expr expand_to(Expr x, Shape sizes) {
  const int64_t added = std::ssize(sizes) - x.rank();
  for (int64_t dim = 0; dim < x.rank() && added >= 0; ++dim)
    if (sizes[added + dim] == -1) sizes[added + dim] = x.size(dim);
  return expand(x, sizes);
}

Tensors broadcast_tensors(Tensors tensors) {
  Shape sizes;
  for (Expr x : tensors) {
    std::optional<Shape> wider = broadcast_sizes(sizes, x.sizes());
    if (!wider) fail("cannot broadcast {} with {}", to_string(sizes), x);
    sizes = std::move(*wider);
  }
  for (Expr& x : tensors) x = expand(x, sizes);
  return tensors;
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
  for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] = expand(along(axes[i], i, std::ssize(axes)), sizes);
  if (swaps) std::swap(axes[0], axes[1]);
  return axes;
}

Expr reverse_dims(Expr x) {
  const Shape dims = all_dims(x.rank());
  return permute(x, Shape(dims.rbegin(), dims.rend()));
}

/// as_strided, where it shows each element of `x` once.
Expr restrided(Expr x, const Shape& sizes, const Shape& strides, Bound offset) {
  check_sizes(sizes);
  if (offset || sizes.size() != strides.size() || numel(sizes) != x.numel() || !is_dense(sizes, strides) ||
      !is_dense(x.sizes(), x.strides()))
    fail(
        "is supported only without an offset, and for all the elements of a dense tensor, but got sizes {} "
        "and strides {} for {}",
        to_string(sizes), to_string(strides), x);
  const Shape order = outermost_first(strides);
  return permute(reshape(permute(x, outermost_first(x.strides())), permuted(sizes, order)),
                 inverse_permutation(order));
}

Expr movedim(Expr x, const Shape& source, const Shape& destination) {
  if (source.size() != destination.size())
    fail("cannot move dimensions {} to {}", to_string(source), to_string(destination));
  const Shape from = wrap_dims(source, x.rank()), to = wrap_dims(destination, x.rank());
  if (x.rank() == 0) return x;
  Shape order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (std::ranges::find(from, dim) == from.end()) *std::ranges::find(order, -1) = dim;
  return permute(x, order);
}

Expr narrow(Expr x, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = length_along(x, dim);
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || first > size || length < 0 || length > size - first)
    fail("cannot take {} elements from {} on in dimension {} of {}", length, start, dim, x);
  return slice(x, dim, first, first + length);
}

/// Each piece is a node or two, so a bad argument must not ask for billions.
int64_t piece_count(int64_t count) {
  if (count < 1 || count > limits::pieces)
    fail("needs between 1 and {} pieces, but got {}", limits::pieces, count);
  return count;
}

Tensors split_with_sizes(Expr x, const Shape& lengths, int64_t dim) {
  const int64_t size = length_along(x, dim);
  Tensors pieces;
  int64_t start = 0;
  for (int64_t length : lengths) {
    if (length < 0 || length > size - start) break;
    pieces.push_back(slice(x, dim, start, start + length));
    start += length;
  }
  if (pieces.size() != lengths.size() || start != size)
    fail("cannot split dimension {} of {} into {}", dim, x, to_string(lengths));
  return pieces;
}

Tensors split(Expr x, int64_t length, int64_t dim) {
  const int64_t size = length_along(x, dim);
  if (length < 0 || (length == 0 && size != 0))
    fail("cannot split {} elements into pieces of {}", size, length);
  if (size == 0) return {x};
  Shape lengths(piece_count((size - 1) / length + 1), length);
  lengths.back() = (size - 1) % length + 1;
  return split_with_sizes(x, lengths, dim);
}

Tensors chunk(Expr x, int64_t chunks, int64_t dim) {
  if (chunks < 1) fail("needs at least one chunk, but got {}", chunks);
  const int64_t size = length_along(x, dim);
  return size == 0 ? Tensors(piece_count(chunks), x) : split(x, (size - 1) / chunks + 1, dim);
}

Tensors split_evenly(Expr x, int64_t sections, int64_t dim) {
  const int64_t size = length_along(x, dim), count = piece_count(sections);
  Shape lengths(count, size / count);
  for (int64_t i = 0; i < size % count; ++i) ++lengths[i];
  return split_with_sizes(x, lengths, dim);
}

Tensors split_at(Expr x, Shape ends, int64_t dim) {
  ends.push_back(length_along(x, dim));
  Tensors pieces;
  for (size_t i = 0; i < ends.size(); ++i) pieces.push_back(slice(x, dim, i == 0 ? 0 : ends[i - 1], ends[i]));
  return pieces;
}

Tensors unbind(Expr x, int64_t dim) {
  if (length_along(x, dim) == 0) return {};
  Tensors pieces = split(x, 1, dim);
  for (Expr& piece : pieces) piece = squeeze(piece, {dim});
  return pieces;
}

/// atleast_1d, atleast_2d and atleast_3d. A vector becomes a row, and a matrix gets a last dimension.
template <int rank>
Expr with_rank_of_at_least(Expr x) {
  while (x.rank() < rank) x = unsqueeze(x, x.rank() == 2 ? 2 : 0);
  return x;
}

template <int rank>
void add_at_least(Registry& table) {
  table.view_or_self(fmt::format("aten::atleast_{}d(Tensor self)", rank), with_rank_of_at_least<rank>);
  table.view_or_self(fmt::format("aten::atleast_{}d(Tensor[] tensors) -> Tensor[]", rank),
                     [](Tensors tensors) {
                       for (Expr& x : tensors) x = with_rank_of_at_least<rank>(x);
                       return tensors;
                     });
}

}  // namespace

void add_views(Registry& table) {
  table.view("aten::view(Tensor self, int[] size)", view);
  table.alias("aten::_unsafe_view", "aten::view");
  table.view("aten::view_as(Tensor self, Tensor other)",
             [](Expr x, Expr other) { return view(x, other.sizes()); });
  table.view("aten::reshape(Tensor self, int[] shape)",
             [](Expr x, const Shape& sizes) { return reshape(x, infer_sizes(sizes, x.numel())); });
  table.view("aten::reshape_as(Tensor self, Tensor other)",
             [](Expr x, Expr other) { return reshape(x, other.sizes()); });
  table.view_or_self("aten::flatten(Tensor self, int start_dim=0, int end_dim=-1)", flatten_dims);
  table.view("aten::ravel(Tensor self)", [](Expr x) { return reshape(contiguous(x), {x.numel()}); });
  table.view("aten::unflatten(Tensor self, int dim, int[] sizes)", unflatten_dim);
  table.view("aten::unsqueeze(Tensor self, int dim)", unsqueeze);
  table.view("aten::squeeze(Tensor self)", [](Expr x) { return squeeze(x, all_dims(x.rank())); });
  table.view("aten::squeeze(Tensor self, int[1] dim)", squeeze);
  table.view("aten::expand(Tensor self, int[] size, bool implicit=False)", expand_to);
  table.view("aten::broadcast_to(Tensor self, int[] size)", expand_to);
  table.view("aten::expand_as(Tensor self, Tensor other)",
             [](Expr x, Expr other) { return expand(x, other.sizes()); });
  table.view_or_self("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", broadcast_tensors);
  table.view("aten::meshgrid(Tensor[] tensors, str indexing='ij') -> Tensor[]", meshgrid);
  add_at_least<1>(table);
  add_at_least<2>(table);
  add_at_least<3>(table);

  table.view("aten::permute(Tensor self, int[] dims)", permute);
  table.view("aten::transpose(Tensor self, int dim0, int dim1)", transpose);
  table.alias("aten::swapaxes", "aten::transpose");
  table.alias("aten::swapdims", "aten::transpose");
  table.view("aten::t(Tensor self)", [](Expr x) {
    if (x.rank() > 2) fail("needs at most 2 dimensions, but got {}", x);
    return reverse_dims(x);
  });
  table.view("aten::numpy_T(Tensor self)", reverse_dims);
  table.view("aten::mT(Tensor self)", [](Expr x) { return x.rank() == 0 ? x : transpose(x, -2, -1); });
  // No dtype is complex, so there is nothing to conjugate.
  table.alias("aten::mH", "aten::mT");
  table.alias("aten::adjoint", "aten::mT");
  table.view("aten::matrix_H(Tensor self)", [](Expr x) {
    if (x.rank() != 0) require_rank(x, 2, "the input");
    return reverse_dims(x);
  });
  table.view("aten::as_strided(Tensor self, int[] size, int[] stride, int? storage_offset=None)", restrided);
  table.view("aten::movedim(Tensor self, int[1] source, int[1] destination)", movedim);
  table.alias("aten::moveaxis", "aten::movedim");

  table.view("aten::slice(Tensor self, int dim=0, int? start=None, int? end=None, int step=1)",
             [](Expr x, int64_t dim, Bound start, Bound end, int64_t step) {
               return slice(x, dim, start.value_or(0), end.value_or(std::numeric_limits<int64_t>::max()),
                            step);
             });
  table.view("aten::select(Tensor self, int dim, int index)",
             [](Expr x, int64_t dim, int64_t index) { return select(x, dim, index); });
  table.view("aten::unfold(Tensor self, int dimension, int size, int step)", unfold);
  table.view("aten::narrow(Tensor self, int dim, Item start, int length)", narrow);
  table.view("aten::split(Tensor self, int split_size, int dim=0) -> Tensor[]", split);
  table.view("aten::split(Tensor self, int[] split_size, int dim=0) -> Tensor[]", split_with_sizes);
  table.view("aten::split_with_sizes(Tensor self, int[] split_sizes, int dim=0) -> Tensor[]",
             split_with_sizes);
  table.view("aten::chunk(Tensor self, int chunks, int dim=0) -> Tensor[]", chunk);
  table.alias("aten::unsafe_chunk", "aten::chunk");
  table.alias("aten::unsafe_split", "aten::split");
  table.view("aten::tensor_split(Tensor self, int[] indices, int dim=0) -> Tensor[]", split_at);
  table.view("aten::tensor_split(Tensor self, int sections, int dim=0) -> Tensor[]", split_evenly);
  table.view("aten::unbind(Tensor self, int dim=0) -> Tensor[]", unbind);
}

}  // namespace braze::detail
