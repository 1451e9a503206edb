// Padding and rolls. Each is a cat of slices, so it fuses as addressing, and so does its gradient.

#include <algorithm>

#include "ir/base/limits.h"
#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// What is added at the two ends of a dimension. A negative amount takes away.
struct Margins {
  int64_t dim, before, after;
};

Expr cropped(Expr x, const Margins& margins) {
  const int64_t start = std::max<int64_t>(-margins.before, 0);
  const int64_t end = x.size(margins.dim) + std::min<int64_t>(margins.after, 0);
  if (start > end)
    fail("cannot crop dimension {} of {} by {} and {}", margins.dim, x, margins.before, margins.after);
  return slice(x, margins.dim, start, end);
}

/// `x` between what `margin(width, is_before)` gives for each end that grows.
template <class Margin>
Expr extended(Expr x, const Margins& margins, Margin margin) {
  std::vector<Expr> pieces{x};
  if (margins.before > 0) pieces.insert(pieces.begin(), margin(margins.before, true));
  if (margins.after > 0) pieces.push_back(margin(margins.after, false));
  return pieces.size() == 1 ? x : cat(pieces, margins.dim);
}

void require_at_most(Expr x, const Margins& margins, int64_t most) {
  if (std::max(margins.before, margins.after) > std::max<int64_t>(most, 0))
    fail("cannot pad dimension {} of {} by more than {}, but got {} and {}", margins.dim, x,
         std::max<int64_t>(most, 0), margins.before, margins.after);
}

Expr reflected(Expr x, const Margins& margins) {
  const int64_t dim = margins.dim, last = x.size(dim) - 1;
  require_at_most(x, margins, last);
  const auto margin = [&](int64_t width, bool is_before) {
    return flip(is_before ? slice(x, dim, 1, 1 + width) : slice(x, dim, last - width, last), {dim});
  };
  return cropped(extended(x, margins, margin), margins);
}

Expr replicated(Expr x, const Margins& margins) {
  const int64_t dim = margins.dim, size = x.size(dim);
  if (size == 0) require_at_most(x, margins, 0);
  const auto margin = [&](int64_t width, bool is_before) {
    const Expr edge = is_before ? slice(x, dim, 0, 1) : slice(x, dim, size - 1, size);
    return expand(edge, with_size(x.sizes(), dim, width));
  };
  return cropped(extended(x, margins, margin), margins);
}

/// Circular padding crops first, and wraps around what is left.
Expr wrapped(Expr whole, const Margins& margins) {
  const Expr x = cropped(whole, margins);
  const int64_t dim = margins.dim, size = x.size(dim);
  require_at_most(x, margins, size);
  return extended(x, margins, [&](int64_t width, bool is_before) {
    return is_before ? slice(x, dim, size - width, size) : slice(x, dim, 0, width);
  });
}

/// `amounts` has a pair for each of the last dimensions, from the last backwards.
template <class PadOne>
Expr pad_each(Expr x, const Shape& amounts, PadOne pad_one) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank())
    fail("needs two amounts for each of the last dimensions of {}, but got {}", x, to_string(amounts));
  // No size is larger, so sums of a few such numbers cannot overflow.
  constexpr int64_t most = limits::tensor_elements;
  Expr result = x;
  for (size_t pair = 0; pair < amounts.size(); pair += 2)
    result = pad_one(
        result, Margins{x.rank() - 1 - static_cast<int64_t>(pair / 2), std::clamp(amounts[pair], -most, most),
                        std::clamp(amounts[pair + 1], -most, most)});
  return laid_out(result, suggested_strides(x.type(), result.sizes()));
}

Expr constant_pad(Expr self, const Shape& amounts, Expr value) {
  const Expr filler = value ? element(value, self.dtype()) : self.builder().literal(0, self.dtype());
  const Expr result = pad_each(self, amounts, [&](Expr whole, const Margins& margins) {
    const Expr x = cropped(whole, margins);
    return extended(x, margins, [&](int64_t width, bool) {
      return expand(filler, with_size(x.sizes(), margins.dim, width));
    });
  });
  // If nothing is added, PyTorch copies the slice that is left, in its own layout.
  const bool grows = std::ranges::any_of(amounts, [](int64_t amount) { return amount > 0; });
  return grows ? result : laid_out(result, dense_strides({self.dtype(), result.sizes(), self.strides()}));
}

Expr circular_pad(Expr x, const Shape& amounts) { return contiguous(pad_each(x, amounts, wrapped)); }

Expr pad(Expr x, const Shape& amounts, const std::string& mode, Expr value) {
  if (mode == "constant") return constant_pad(x, amounts, value);
  const std::string refusal = fmt::format("cannot take a value in the mode '{}'", mode);
  if (value && value.constant() && !is_constant(value, 0)) throw Error(refusal);
  if (value && !value.constant()) x = checked(x, cast(value, DType::f64) == 0, "aten::pad " + refusal);
  if (mode == "circular") return circular_pad(x, amounts);
  if (mode != "reflect" && mode != "replicate")
    fail("needs the mode constant, reflect, replicate or circular, but got '{}'", mode);
  return pad_each(x, amounts, mode == "reflect" ? reflected : replicated);
}

template <Expr (*pad_one)(Expr, const Margins&), size_t dims>
Expr pad_last(Expr x, Shape amounts) {
  if (amounts.size() == 1) amounts.assign(2 * dims, int64_t{amounts[0]});
  if (amounts.size() != 2 * dims) fail("needs {} amounts, but got {}", 2 * dims, to_string(amounts));
  return pad_each(x, amounts, pad_one);
}

Expr roll(Expr x, const Shape& shifts, const Shape& dims) {
  if (shifts.size() != std::max<size_t>(dims.size(), 1))
    fail("needs a shift for each of the dimensions {}, but got {}", to_string(dims), to_string(shifts));
  if (dims.empty()) return contiguous(reshape(roll(reshape(x, {x.numel()}), shifts, {0}), x.sizes()));
  if (x.numel() == 0) return x;
  for (size_t k = 0; k < dims.size(); ++k) {
    const int64_t size = x.size(dims[k]), cut = (size - shifts[k] % size) % size;
    // The two parts decide the layout, as they do in aten::cat, and one of them may be empty.
    const Expr first = slice(x, dims[k], cut, size), second = slice(x, dims[k], 0, cut);
    x = call("prim::VarConcat", first, second, dims[k]);
  }
  return x;
}

}  // namespace

void add_padding(Registry& table) {
  table.op("aten::pad(Tensor self, int[] pad, str mode='constant', Scalar? value=None)", pad);
  table.op("aten::constant_pad_nd(Tensor self, int[] pad, Scalar value=0)", constant_pad);
  table.op("aten::_pad_circular(Tensor self, int[] pad)", circular_pad);
  table.op("aten::reflection_pad1d(Tensor self, int[1] padding)", pad_last<reflected, 1>);
  table.op("aten::reflection_pad2d(Tensor self, int[1] padding)", pad_last<reflected, 2>);
  table.op("aten::reflection_pad3d(Tensor self, int[1] padding)", pad_last<reflected, 3>);
  table.op("aten::replication_pad1d(Tensor self, int[1] padding)", pad_last<replicated, 1>);
  table.op("aten::replication_pad2d(Tensor self, int[1] padding)", pad_last<replicated, 2>);
  table.op("aten::replication_pad3d(Tensor self, int[1] padding)", pad_last<replicated, 3>);
  table.op("aten::roll(Tensor self, int[1] shifts, int[1] dims=[])", roll);
}

}  // namespace braze::detail
