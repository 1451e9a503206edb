#include "ir/ops/builder/windows.h"

#include <algorithm>

#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// A window this small is written out tap by tap, which spares the kernel its innermost loops.
constexpr int64_t most_unrolled_taps = 9;

/// The taps of windows along a dimension of `size` elements.
Taps taps_of(Builder& builder, const Slide& slide, int64_t size) {
  const auto steps = [&](int64_t count, int64_t step) {
    return step == 1 ? iota(builder, count) : iota(builder, count) * step;
  };
  const Expr position =
      unsqueeze(steps(slide.count, slide.stride) - slide.padding, 1) + steps(slide.taps, slide.dilation);
  const int64_t reach = (slide.count - 1) * slide.stride + (slide.taps - 1) * slide.dilation;
  if (slide.padding == 0 && reach < size) return {position};
  const Expr clamped = minimum(maximum(position, 0), builder.parameter(size - 1, DType::i64));
  return {clamped, clamped == position};
}

}  // namespace

Windows::Windows(Expr x, const std::vector<Taps>& taps)
    : taps_(taps),
      extents_(x.sizes().end() - std::ssize(taps), x.sizes().end()),
      leading_(x.rank() - std::ssize(taps)) {
  gather_elements(x);
}

Windows::Windows(Expr x, const std::vector<Slide>& slides)
    : extents_(x.sizes().end() - std::ssize(slides), x.sizes().end()),
      leading_(x.rank() - std::ssize(slides)) {
  bool is_view = true;
  for (size_t axis = 0; axis < slides.size(); ++axis) {
    const Slide& slide = slides[axis];
    taps_.push_back(taps_of(x.builder(), slide, extents_[axis]));
    is_view &= !taps_.back().inside &&
               (slide.taps == 1 || (slide.dilation == 1 && (slide.count == 1 || slide.stride == slide.taps)));
  }
  if (!is_view) {
    gather_elements(x);
    return;
  }
  Shape sizes(x.sizes().begin(), x.sizes().begin() + leading_);
  int64_t dim = leading_;
  for (const Slide& slide : slides) {
    const int64_t end = (slide.count - 1) * slide.stride + slide.taps;
    x = slice(x, dim++, 0, end, slide.taps == 1 ? slide.stride : 1);
    sizes.insert(sizes.end(), {slide.count, slide.taps});
  }
  elements_ = reshape(x, sizes);
}

void Windows::gather_elements(Expr x) {
  Shape sizes(x.sizes().begin(), x.sizes().begin() + leading_), dims;
  std::vector<Expr> indices;
  for (size_t axis = 0; axis < taps_.size(); ++axis) {
    dims.push_back(std::ssize(sizes));
    sizes.insert(sizes.end(), {extents_[axis], 1});
    indices.push_back(spread(taps_[axis].position, axis));
    if (taps_[axis].inside) inside_ = inside_and(spread(taps_[axis].inside, axis));
  }
  elements_ = gather(reshape(x, sizes), indices, dims);
}

Expr Windows::spread(Expr table, size_t axis) const {
  Shape sizes(leading_ + 2 * taps_.size(), 1);
  std::ranges::copy(table.sizes(), sizes.begin() + leading_ + 2 * static_cast<int64_t>(axis));
  return reshape(table, sizes);
}

Expr Windows::filled_with(const ExprOrNumber& filler) const {
  return inside_ ? where(inside_, elements_, cast(elements_.builder(), filler, elements_.dtype()))
                 : elements_;
}

Expr Windows::reduced(Reduction reduction) const {
  const Shape dims = tap_dims();
  const Expr elements = widened(filled_with(identity(reduction, elements_.dtype())));
  const int64_t taps = numel(permuted(elements.sizes(), dims));
  if (taps > most_unrolled_taps) return reduce(reduction, elements, dims, false);
  Expr total;
  for (int64_t tap = 0; tap < taps; ++tap) {
    Expr one = elements;
    for (int64_t rest = tap; const int64_t dim : dims) {
      const int64_t position = rest % elements.size(dim);
      one = slice(one, dim, position, position + 1);
      rest /= elements.size(dim);
    }
    total = total ? apply(combiner(reduction), total, one) : one;
  }
  return squeeze(total, dims);
}

Expr Windows::positions() const {
  Expr flat;
  for (size_t axis = 0; axis < taps_.size(); ++axis) {
    const Expr along = spread(taps_[axis].position, axis);
    flat = flat ? flat * flat.builder().parameter(extents_[axis], DType::i64) + along : along;
  }
  return flat;
}

Expr Windows::inside_and(Expr condition) const { return inside_ ? inside_ & condition : condition; }

Shape Windows::tap_dims() const {
  Shape dims;
  for (int64_t dim = leading_ + 1; dim < elements_.rank(); dim += 2) dims.push_back(dim);
  return dims;
}

}  // namespace braze::detail
