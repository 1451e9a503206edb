#include "ir/ops/builder/indexing.h"

#include <algorithm>

#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// Indices in canonical form.
struct Indexing {
  Indexing(Expr x, const std::vector<Expr>& indices, const Shape& given) {
    if (x.rank() == 0 || indices.empty() || indices.size() != given.size())
      fail("needs an index for each of the dimensions {} of {}", to_string(given), x);
    const Shape wrapped = wrap_dims(given, x.rank());
    dims = wrapped;
    std::sort(dims.begin(), dims.end());
    std::vector<Shape> sizes;
    for (const int64_t dim : dims) {
      const Expr index = indices[std::find(wrapped.begin(), wrapped.end(), dim) - wrapped.begin()];
      if (index.dtype() != DType::i64 || index.rank() != x.rank()) fail("cannot index {} with {}", x, index);
      sizes.push_back(index.sizes());
      inputs.push_back(index.value());
    }
    const std::optional<Shape> spanned = indexed_sizes(x.sizes(), sizes, dims);
    if (!spanned) fail("cannot broadcast the indices with each other and with {}", x);
    points = *spanned;
    check_sizes(points);
    if (numel(points) > 0 && x.numel() == 0)
      fail("has an index that is out of range for {}, which has no elements", x);
    inputs.push_back(x.builder().constant(dims).value());
  }

  Shape dims, points;
  std::vector<SsaValue*> inputs;  ///< The indices, then the dimensions.
};

Expr write_through(Prim prim, Expr x, Expr source, const std::vector<Expr>& indices, const Shape& dims) {
  Indexing indexing(x, indices, dims);
  if (source.dtype() != x.dtype()) fail("cannot write {} to {}", source, x);
  source = expand(source, indexing.points);
  if (source.numel() == 0) return clone(x);
  indexing.inputs.insert(indexing.inputs.begin(), {x.value(), source.value()});
  return x.builder().primitive(prim, indexing.inputs, {x.dtype(), x.sizes(), dense_strides(x.type())});
}

}  // namespace

Expr checked_index(Expr index, Expr x, int64_t dim, bool from_end, std::string_view op) {
  if (!is_integer(index.dtype())) fail("needs integer indices, but got {}", index);
  dim = wrap_dim(dim, x.rank());
  index = cast(index, DType::i64);
  const Expr size = x.builder().count(x, {dim});
  if (from_end) index = where(index < 0, index + size, index);
  const Expr ok = (index >= 0) & (index < size);
  const Expr safe =
      checked(where(ok, index, 0), ok, fmt::format("{}: index out of range for dimension {}", op, dim));
  safe.value()->node()->set_attribute("required", Scalar(1));
  return safe;
}

bool is_required_check(const Node& node) {
  const auto* mark = node.is(Pointwise::check) ? node.attribute<Scalar>("required") : nullptr;
  return mark && mark->to_bool();
}

Expr gather(Expr x, const std::vector<Expr>& indices, const Shape& dims) {
  Indexing indexing(x, indices, dims);
  const TensorType type = TensorType::contiguous(x.dtype(), indexing.points);
  if (type.numel() == 0) return clone(full(x.builder(), type.sizes, 0, type.dtype), type.strides);
  indexing.inputs.insert(indexing.inputs.begin(), x.value());
  return x.builder().primitive(Prim::gather, indexing.inputs, type);
}

Expr scatter(Expr x, Expr source, const std::vector<Expr>& indices, const Shape& dims) {
  return write_through(Prim::scatter, x, source, indices, dims);
}

Expr scatter_add(Expr x, Expr source, const std::vector<Expr>& indices, const Shape& dims) {
  return write_through(Prim::scatter_add, x, source, indices, dims);
}

Expr scatter_windows(const Node& view, Expr x, Expr windows, bool adds) {
  const int64_t dim = view.int_argument(1);
  const Expr source = permute(windows, order_with(windows.rank(), {windows.rank() - 1}, dim + 1));
  const Expr index = positions(source, dim) * view.int_argument(3) + positions(source, dim + 1);
  const Prim prim = adds ? Prim::scatter_add : Prim::scatter;
  return squeeze(write_through(prim, unsqueeze(x, dim + 1), source, {index}, {dim}), {dim + 1});
}

Expr cumsum(Expr x, int64_t dim) {
  dim = wrap_dim(dim, x.rank());
  if (x.size(dim) == 1 || x.numel() == 0) return clone(x, contiguous_strides(x.sizes()));
  const Expr wide = cast(x, is_floating(x.dtype()) ? compute_dtype(x.dtype()) : DType::i64);
  const Expr sums =
      x.builder().primitive(Prim::scan, {wide.value(), x.builder().constant(Scalar(dim)).value()},
                            TensorType::contiguous(wide.dtype(), x.sizes()));
  return cast(sums, x.dtype());
}

std::optional<Shape> indexed_sizes(const Shape& x, const std::vector<Shape>& indices, const Shape& dims) {
  std::optional<Shape> sizes = x;
  for (const int64_t dim : dims) (*sizes)[dim] = 1;
  for (const Shape& index : indices)
    if (sizes) sizes = broadcast_sizes(*sizes, index);
  return sizes;
}

std::span<SsaValue* const> indices_of(const Node& node) {
  return node.operands().subspan(is_scatter(node.prim) ? 2 : 1);
}

const Shape& indexed_dims(const Node& node) { return node.ints_argument(node.operands().size()); }

}  // namespace braze::detail
