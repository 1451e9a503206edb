#include "ir/ops/families/subscript.h"

#include <algorithm>

#include "ir/ops/args.h"
#include "ir/ops/builder/indexing.h"

namespace braze::detail {

std::vector<Expr> optional_tensors(Expr list) {
  std::vector<Expr> entries = elements_of(list);
  for (Expr& entry : entries) {
    if (entry.value()->type.kind == Kind::none)
      entry = {};
    else if (!entry.is_tensor())
      fail("needs a list of tensors and Nones, but it holds {}", to_string(entry.value()->type));
  }
  return entries;
}

Subscript::Subscript(Expr x, const std::vector<Expr>& entries, std::string_view op) {
  if (std::ssize(entries) > x.rank())
    fail("needs at most {} indices for {}, but got {}", x.rank(), x, entries.size());
  Shape indexed, span;
  for (int64_t dim = 0; dim < std::ssize(entries); ++dim) {
    if (!entries[dim]) continue;
    if (!is_integer(entries[dim].dtype())) fail("needs integer indices, but got {}", entries[dim]);
    std::optional<Shape> wider = broadcast_sizes(span, entries[dim].sizes());
    if (!wider)
      fail("cannot broadcast indices of sizes {} and {}", to_string(span), to_string(entries[dim].sizes()));
    span = std::move(*wider);
    indexed.push_back(dim);
  }
  if (indexed.empty()) fail("needs at least one index");

  const int64_t count = std::ssize(indexed), width = std::max(count, std::ssize(span));
  const int64_t first = indexed.back() - indexed.front() + 1 == count ? indexed.front() : 0;
  // `all` with the indexed ones replaced by `middle`, after enough 1s to make that `width` long.
  const auto padded = [&](const Shape& all, const Shape& middle) {
    return spliced(all, first, count, joined(Shape(width - middle.size(), 1), middle));
  };
  order_ = order_with(x.rank(), indexed, first);
  ordered_sizes_ = permuted(x.sizes(), order_);

  arranged = reshape(permute(x, order_), padded(ordered_sizes_, permuted(x.sizes(), indexed)));
  sizes = spliced(ordered_sizes_, first, count, span);
  points = padded(ordered_sizes_, span);
  layouts_.push_back(spliced(permuted(x.strides(), order_), first, count, Shape(span.size(), 0)));
  for (int64_t k = 0; k < count; ++k) {
    // As in PyTorch, an index that picks nothing may hold anything.
    const Expr given = entries[indexed[k]];
    layouts_.push_back(
        spliced(Shape(x.rank(), 0), first, count, broadcast_strides(given.sizes(), given.strides(), span)));
    const bool is_moot = std::ranges::count(sizes, 0) != 0 && x.size(indexed[k]) != 0;
    const Expr index = is_moot || numel(span) == 0 ? full(x.builder(), span, 0, DType::i64)
                                                   : checked_index(given, x, indexed[k], true, op);
    indices.push_back(reshape(index, padded(Shape(x.rank(), 1), index.sizes())));
    dims.push_back(first + width - count + k);
  }
}

Shape Subscript::result_strides() const { return strides_like(sizes, layouts_); }

Expr Subscript::restore(Expr like_arranged) const {
  return permute(reshape(like_arranged, ordered_sizes_), inverse_permutation(order_));
}

}  // namespace braze::detail
