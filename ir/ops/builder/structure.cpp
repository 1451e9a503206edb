#include "ir/ops/builder/structure.h"

#include <algorithm>

#include "ir/ops/builder/math.h"

namespace braze::detail {
namespace {

SsaValue* argument(Expr x, int64_t value) { return x.builder().constant(Scalar(value)).value(); }
SsaValue* argument(Expr x, const Shape& values) { return x.builder().constant(values).value(); }

/// Emits a view primitive and types it by the window that it shows.
template <class... Arguments>
Expr view(Prim prim, Expr x, const Arguments&... arguments) {
  const Expr result =
      x.builder().primitive(prim, {x.value(), argument(x, arguments)...}, {x.dtype(), {}, {}});
  Window window = view_window(*result.value()->node(), {x.sizes(), x.strides()}).value();
  result.value()->type.tensor = {x.dtype(), std::move(window.sizes), std::move(window.strides)};
  return result;
}

int64_t real_dim(Expr x, int64_t dim) {
  if (x.rank() == 0) fail("cannot be applied to a 0-dim tensor");
  return wrap_dim(dim, x.rank());
}

/// Sorted and wrapped. A 0-dim tensor accepts dimension 0, which is then dropped.
Shape sorted_dims(Expr x, const Shape& dims) {
  Shape sorted = wrap_dims(dims, x.rank());
  std::sort(sorted.begin(), sorted.end());
  return x.rank() == 0 ? Shape{} : sorted;
}

DType accumulator(Reduction reduction, DType dtype) {
  // A lane multiplies factors that are far apart, and their product may overflow where the whole does not.
  if (is_floating(dtype)) return reduction == Reduction::prod ? DType::f64 : compute_dtype(dtype);
  const bool grows = reduction == Reduction::sum || reduction == Reduction::prod;
  return grows || dtype == DType::i64 ? DType::i64 : DType::i32;
}

/// `rows`, whose length along `dim` is `step` times that of `part`, with `part` at `phase` in every step.
Expr interleave(Expr rows, Expr part, int64_t dim, int64_t phase, int64_t step) {
  const Expr split = unflatten(rows, dim, {part.size(dim), step});
  return reshape(slice_scatter(split, unsqueeze(part, dim + 1), dim + 1, phase), rows.sizes());
}

}  // namespace

Shape joined(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Shape spliced(Shape sizes, int64_t first, int64_t count, const Shape& middle) {
  sizes.insert(sizes.erase(sizes.begin() + first, sizes.begin() + first + count), middle.begin(),
               middle.end());
  return sizes;
}

Shape with_size(Shape sizes, int64_t dim, int64_t size) {
  sizes[dim] = size;
  return sizes;
}

Shape order_with(int64_t rank, const Shape& dims, int64_t position) {
  Shape others = all_dims(rank);
  for (const int64_t dim : dims) std::erase(others, dim);
  return spliced(std::move(others), position, 0, dims);
}

Shape strides_in_order(const Shape& sizes, const Shape& order) {
  return permuted(contiguous_strides(permuted(sizes, order)), inverse_permutation(order));
}

Shape dense_strides(const TensorType& x) {
  return is_dense(x.sizes, x.strides) ? x.strides : strides_like(x.sizes, {x.strides});
}

Expr full(Builder& builder, const Shape& sizes, const ExprOrNumber& value, DType dtype) {
  return expand(cast(builder, value, dtype), sizes);
}

Expr zeros_like(Expr x) { return full(x.builder(), x.sizes(), 0, x.dtype()); }

Expr iota(Builder& builder, int64_t n) {
  check_sizes({n});
  return builder.primitive(Prim::iota, {builder.constant(Scalar(n)).value()}, {DType::i64, {n}, {1}});
}

Expr positions(Expr x, int64_t dim) {
  const Expr index = iota(x.builder(), x.size(dim));
  return x.rank() == 0 ? reshape(index, {}) : along(index, wrap_dim(dim, x.rank()), x.rank());
}

Expr random_bits(Builder& builder, const Shape& sizes) {
  check_sizes(sizes);
  const Expr key = builder.primitive(Prim::random_key, {}, {DType::i64, {}, {}});
  return apply(Pointwise::philox, key, reshape(iota(builder, numel(sizes)), sizes));
}

Expr permute(Expr x, const Shape& dims) {
  if (dims.size() != x.rank()) fail("cannot order {} as {}", x, to_string(dims));
  const Shape order = wrap_dims(dims, x.rank());
  return order == all_dims(x.rank()) ? x : view(Prim::permute, x, order);
}

Expr transpose(Expr x, int64_t a, int64_t b) {
  a = wrap_dim(a, x.rank());
  b = wrap_dim(b, x.rank());
  if (a == b) return x;
  Shape order = all_dims(x.rank());
  std::swap(order[a], order[b]);
  return permute(x, order);
}

Expr reshape(Expr x, const Shape& sizes) {
  if (sizes == x.sizes()) return x;
  check_sizes(sizes);
  if (numel(sizes) != x.numel()) fail("cannot reshape {} to {}", x, to_string(sizes));
  return view(Prim::reshape, view_strides(x.sizes(), x.strides(), sizes) ? x : contiguous(x), sizes);
}

Expr expand(Expr x, const Shape& sizes) {
  if (sizes == x.sizes()) return x;
  check_sizes(sizes);
  if (broadcast_sizes(x.sizes(), sizes) != sizes) fail("cannot expand {} to {}", x, to_string(sizes));
  return view(Prim::expand, x, sizes);
}

Expr slice(Expr x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  dim = real_dim(x, dim);
  if (step <= 0) fail("needs a positive step, but got {}", step);
  const int64_t size = x.size(dim);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, start, size);
  if (step >= end - start) {  // At most one element, and a huge step would overflow its stride.
    end = std::min(end, start + 1);
    step = 1;
  }
  return end - start == size && step == 1 ? x : view(Prim::slice, x, dim, start, end, step);
}

Expr select(Expr x, int64_t dim, int64_t index) {
  dim = real_dim(x, dim);
  const int64_t size = x.size(dim);
  if (index < -size || index >= size) fail("index {} is out of range for dimension {} of {}", index, dim, x);
  if (index < 0) index += size;
  return squeeze(slice(x, dim, index, index + 1), {dim});
}

Expr unsqueeze(Expr x, int64_t dim) {
  return reshape(x, spliced(x.sizes(), wrap_dim(dim, x.rank() + 1), 0, {1}));
}

Expr squeeze(Expr x, const Shape& dims) {
  const Shape sorted = sorted_dims(x, dims);
  Shape sizes = x.sizes();
  for (auto dim = sorted.rbegin(); dim != sorted.rend(); ++dim)
    if (sizes[*dim] == 1) sizes.erase(sizes.begin() + *dim);
  return reshape(x, sizes);
}

Expr main_diagonal(Expr x) {
  if (x.rank() < 2 || x.size(-2) != x.size(-1)) fail("needs square matrices, but got {}", x);
  return view(Prim::diagonal, x, int64_t{0}, int64_t{-2}, int64_t{-1});
}

Expr unfold(Expr x, int64_t dim, int64_t size, int64_t step) {
  if (x.rank() == 0 || size < 1 || size > x.size(dim) || step < 1)
    fail("cannot take windows of {} every {} along dimension {} of {}", size, step, dim, x);
  dim = wrap_dim(dim, x.rank());
  const int64_t count = (x.size(dim) - size) / step + 1;
  const Shape sizes = spliced(x.sizes(), dim, 1, {count, size});
  check_sizes(sizes);
  if (count > 1 && size > 1 && step != size) return view(Prim::unfold, x, dim, size, step);
  // These windows are a slice with one dimension split, which has a cheaper gradient.
  const Shape order = order_with(x.rank() + 1, {dim + 1}, x.rank());
  return permute(reshape(slice(x, dim, 0, (count - 1) * step + size, size == 1 ? step : 1), sizes), order);
}

Expr detach(Expr x) { return view(Prim::detach, x); }

Expr flip(Expr x, const Shape& dims) {
  const Shape sorted = sorted_dims(x, dims);
  if (sorted.empty()) return clone(x);
  return x.builder().primitive(Prim::flip, {x.value(), argument(x, sorted)},
                               {x.dtype(), x.sizes(), dense_strides(x.type())});
}

Expr cat(const std::vector<Expr>& pieces, int64_t dim) {
  if (pieces.empty()) fail("needs at least one tensor");
  const Expr first = pieces.front();
  dim = real_dim(first, dim);
  Shape sizes = with_size(first.sizes(), dim, 0);
  std::vector<SsaValue*> inputs;
  for (const Expr& piece : pieces) {
    if (piece.dtype() != first.dtype() || piece.rank() != first.rank() ||
        with_size(piece.sizes(), dim, sizes[dim]) != sizes)
      fail("cannot join {} and {} along dimension {}", first, piece, dim);
    sizes[dim] += piece.size(dim);
    check_sizes(sizes);
    if (piece.size(dim) > 0) inputs.push_back(piece.value());
  }
  if (inputs.size() < 2)
    return clone(inputs.empty() ? first : first.builder().wrap(inputs[0]), contiguous_strides(sizes));
  inputs.push_back(argument(first, dim));
  return first.builder().primitive(Prim::cat, inputs, TensorType::contiguous(first.dtype(), sizes));
}

Expr clone(Expr x) { return clone(x, dense_strides(x.type())); }

Expr clone(Expr x, Shape strides) {
  return x.builder().primitive(Prim::clone, {x.value()}, {x.dtype(), x.sizes(), std::move(strides)});
}

Expr contiguous(Expr x) { return x.type().is_contiguous() ? x : clone(x, contiguous_strides(x.sizes())); }

Expr slice_scatter(Expr base, Expr part, int64_t dim, int64_t start, int64_t step) {
  dim = real_dim(base, dim);
  const int64_t size = base.size(dim), count = part.size(dim);
  if (count == size) return part;
  if (count == 0) return base;
  if (step == 1 || count == 1)
    return cat({slice(base, dim, 0, start), part, slice(base, dim, start + count, size)}, dim);

  // Whole steps are rows of a matrix, in which the part is one column. The last step may be cut short.
  const int64_t phase = start % step, first = start - phase;
  const int64_t whole = std::min(count, (size - first) / step), rest = first + whole * step;
  const Expr rows = interleave(slice(base, dim, first, rest), slice(part, dim, 0, whole), dim, phase, step);
  const Expr tail = slice_scatter(slice(base, dim, rest, size), slice(part, dim, whole, count), dim, phase);
  return cat({slice(base, dim, 0, first), rows, tail}, dim);
}

Expr diagonal_scatter(Expr base, Expr part) {
  return where(positions(base, -2) == positions(base, -1), unsqueeze(part, -2), base);
}

Expr with_gradient(Expr value, Expr surrogate) {
  if (value.dtype() != surrogate.dtype() || value.sizes() != surrogate.sizes())
    fail("cannot give {} the gradient of {}", value, surrogate);
  return value.builder().primitive(Prim::with_gradient, {value.value(), surrogate.value()},
                                   {value.dtype(), value.sizes(), dense_strides(value.type())});
}

Expr assign(Expr destination, const ExprOrNumber& source) {
  Builder& builder = destination.builder();
  const Expr value = expand(cast(builder, source, destination.dtype()), destination.sizes());
  builder.primitive(Prim::copy, {destination.value(), value.value()}, destination.type());
  return destination;
}

Expr reduce(Reduction reduction, Expr x, const Shape& dims, bool keepdim) {
  const Shape sorted = sorted_dims(x, dims);
  if (sorted.empty()) return x;
  Builder& builder = x.builder();
  const bool has_identity = reduction == Reduction::sum || reduction == Reduction::prod;
  Shape sizes = x.sizes();
  for (const int64_t dim : sorted) {
    if (sizes[dim] == 0 && !has_identity)
      fail("cannot reduce dimension {} of {}, which has no elements", dim, x);
    sizes[dim] = 1;
  }
  Expr result;
  if (x.numel() == 0) {
    result = full(builder, sizes, identity(reduction, x.dtype()), x.dtype());
  } else {
    const Expr wide = cast(x, accumulator(reduction, x.dtype()));
    result =
        builder.primitive(Prim::reduce, {wide.value(), argument(x, sorted), builder.constant(true).value()},
                          TensorType::contiguous(wide.dtype(), sizes));
    result.value()->node()->kind = name_of(reduction);
    result.value()->node()->reduction = reduction;
    result = cast(result, x.dtype());
  }
  return keepdim ? result : squeeze(result, sorted);
}

Expr mean(Expr x, const Shape& dims, bool keepdim) {
  const Shape sorted = sorted_dims(x, dims);
  const Expr total = sum(widened(x), sorted, keepdim);
  return cast(total / x.builder().count(x, sorted), x.dtype());
}

Expr sum_to(Expr x, const Shape& sizes) {
  if (broadcast_sizes(sizes, x.sizes()) != x.sizes()) fail("cannot sum {} to {}", x, to_string(sizes));
  const int64_t lead = x.rank() - static_cast<int64_t>(sizes.size());
  Shape dims;
  for (int64_t d = 0; d < x.rank(); ++d)
    if (x.size(d) != 1 && (d < lead || sizes[d - lead] == 1)) dims.push_back(d);
  return reshape(sum(x, dims, true), sizes);
}

Expr matmul(Expr a, Expr b) {
  const bool fits = (a.rank() == 2 || a.rank() == 3) && a.rank() == b.rank() && a.size(-1) == b.size(-2) &&
                    (a.rank() == 2 || a.size(0) == b.size(0));
  if (!fits || a.dtype() != b.dtype() || a.dtype() == DType::boolean) fail("cannot multiply {} by {}", a, b);
  const Shape sizes = with_size(a.sizes(), a.rank() - 1, b.size(-1));
  check_sizes(sizes);
  if (a.size(-1) == 0) return full(a.builder(), sizes, 0, a.dtype());
  if (!is_floating(a.dtype())) return sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2}, false);
  return a.builder().primitive(Prim::matmul, {a.value(), b.value()},
                               TensorType::contiguous(a.dtype(), sizes));
}

std::optional<Window> view_window(const Node& view, const Window& operand) {
  Window window = operand;
  if (view.prim == Prim::permute) {
    window.sizes = permuted(operand.sizes, view.ints_argument(1));
    window.strides = permuted(operand.strides, view.ints_argument(1));
  } else if (view.prim == Prim::reshape) {
    window.sizes = view.ints_argument(1);
    auto strides = view_strides(operand.sizes, operand.strides, window.sizes);
    if (!strides) return std::nullopt;
    window.strides = std::move(*strides);
  } else if (view.prim == Prim::expand) {
    window.sizes = view.ints_argument(1);
    window.strides = broadcast_strides(operand.sizes, operand.strides, window.sizes);
  } else if (view.prim == Prim::slice) {
    const int64_t dim = view.int_argument(1), start = view.int_argument(2), step = view.int_argument(4);
    window.sizes[dim] = (view.int_argument(3) - start + step - 1) / step;
    window.offset += start * operand.strides[dim];
    window.strides[dim] *= step;
  } else if (view.prim == Prim::diagonal) {
    window.sizes.pop_back();
    window.strides.pop_back();
    window.strides.back() += operand.strides.back();
  } else if (view.prim == Prim::unfold) {
    const int64_t dim = view.int_argument(1), size = view.int_argument(2), step = view.int_argument(3);
    window.sizes[dim] = (operand.sizes[dim] - size) / step + 1;
    window.strides[dim] *= step;
    window.sizes.push_back(size);
    window.strides.push_back(operand.strides[dim]);
  }
  return window;
}

SsaValue* view_root(SsaValue* value) {
  while (is_view(value->prim())) value = value->node()->input(0);
  return value;
}

std::optional<Window> window_in_root(SsaValue* value, Window root) {
  std::vector<const Node*> chain;
  for (; is_view(value->prim()); value = value->node()->input(0)) chain.push_back(value->node());
  std::optional<Window> window = std::move(root);
  for (auto view = chain.rbegin(); window && view != chain.rend(); ++view)
    window = view_window(**view, *window);
  return window;
}

}  // namespace braze::detail
