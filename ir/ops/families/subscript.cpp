#include "ir/ops/families/subscript.h"

#include <algorithm>

#include "ir/ops/args.h"
#include "ir/ops/builder/indexing.h"

namespace braze::detail {
namespace {

/// `sizes` with `count` of them from `first` on replaced by `middle`, after enough 1s to make that `width`.
Shape spliced(Shape sizes, int64_t first, int64_t count, const Shape& middle, int64_t width) {
  sizes.erase(sizes.begin() + first, sizes.begin() + first + count);
  sizes.insert(sizes.begin() + first, middle.begin(), middle.end());
  sizes.insert(sizes.begin() + first, width - middle.size(), 1);
  return sizes;
}

}  // namespace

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
    fail("needs at most {} indices for {}, but got {}", x.rank(), to_string(x.type()), entries.size());
  Shape indexed, span;
  for (int64_t dim = 0; dim < std::ssize(entries); ++dim) {
    if (!entries[dim]) continue;
    if (!is_integer(entries[dim].dtype()))
      fail("needs integer indices, but got {}", to_string(entries[dim].type()));
    std::optional<Shape> wider = broadcast_sizes(span, entries[dim].sizes());
    if (!wider)
      fail("cannot broadcast indices of sizes {} and {}", to_string(span), to_string(entries[dim].sizes()));
    span = std::move(*wider);
    indexed.push_back(dim);
  }
  if (indexed.empty()) fail("needs at least one index");

  const int64_t count = std::ssize(indexed), width = std::max(count, std::ssize(span));
  const int64_t first = indexed.back() - indexed.front() + 1 == count ? indexed.front() : 0;
  order_ = all_dims(x.rank());
  std::erase_if(order_, [&](int64_t dim) { return std::ranges::binary_search(indexed, dim); });
  order_.insert(order_.begin() + first, indexed.begin(), indexed.end());
  ordered_sizes_ = permuted(x.sizes(), order_);

  arranged =
      reshape(permute(x, order_), spliced(ordered_sizes_, first, count, permuted(x.sizes(), indexed), width));
  sizes = spliced(ordered_sizes_, first, count, span, std::ssize(span));
  points = spliced(ordered_sizes_, first, count, span, width);
  const int64_t rank = std::ssize(span);
  layouts_.push_back(spliced(permuted(x.strides(), order_), first, count, Shape(rank, 0), rank));
  for (int64_t k = 0; k < count; ++k) {
    // As in PyTorch, an index that picks nothing may hold anything.
    const Expr given = entries[indexed[k]];
    layouts_.push_back(spliced(Shape(x.rank(), 0), first, count,
                               broadcast_strides(given.sizes(), given.strides(), span), rank));
    const bool is_moot = std::ranges::count(sizes, 0) != 0 && x.size(indexed[k]) != 0;
    const Expr index = is_moot || numel(span) == 0 ? full(x.builder(), span, 0, DType::i64)
                                                   : checked_index(given, x, indexed[k], true, op);
    indices.push_back(reshape(index, spliced(Shape(x.rank(), 1), first, count, index.sizes(), width)));
    dims.push_back(first + width - count + k);
  }
}

Shape Subscript::result_strides() const { return strides_like(sizes, layouts_); }

Expr Subscript::restore(Expr like_arranged) const {
  return permute(reshape(like_arranged, ordered_sizes_), inverse_permutation(order_));
}

}  // namespace braze::detail
