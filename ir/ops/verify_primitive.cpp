#include "ir/ops/verify_primitive.h"

#include <algorithm>

#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

void require(bool ok, std::string_view what) {
  if (!ok) fail("{}", what);
}

/// Requires `operands` exactly typed tensors, then `arguments` other inputs.
void require_inputs(const Node& node, size_t operands, size_t arguments) {
  if (node.operands().size() != operands || node.inputs().size() != operands + arguments)
    fail("needs {} tensors and {} other inputs", operands, arguments);
  for (const SsaValue* operand : node.operands())
    require(operand->type.is_complete(), "needs exactly typed operands");
}

const TensorType& operand(const Node& node, size_t index = 0) { return node.input(index)->tensor(); }

template <class T>
const T& required_constant(const Node& node, size_t index) {
  const Node* source = node.input(index)->node();
  const T* value = source && source->kind == kinds::constant ? source->attribute<T>("value") : nullptr;
  if (!value) fail("needs a constant of the right type as input {}", index);
  return *value;
}

int64_t integer(const Node& node, size_t index) { return required_constant<Scalar>(node, index).to_int(); }

int64_t dimension(const Node& node, size_t index) {
  const int64_t dim = integer(node, index);
  require(dim >= 0 && dim < operand(node).rank(), "has a dimension out of range");
  return dim;
}

const Shape& dimensions(const Node& node) {
  const Shape& dims = required_constant<Shape>(node, 1);
  require(operand(node).rank() > 0 && wrap_dims(dims, operand(node).rank()) == dims,
          "needs wrapped dimensions");
  return dims;
}

TensorType pointwise_type(const Node& node) {
  const Pointwise op = node.pointwise;
  const PointwiseRow& entry = row(op);
  require(node.kind == entry.name, "is not the name of its primitive");
  const bool is_custom = op == Pointwise::custom;
  const size_t arity = is_custom ? std::max<size_t>(node.operands().size(), 1) : entry.arity;
  require_inputs(node, arity, op == Pointwise::cast || op == Pointwise::check || is_custom ? 1 : 0);
  const size_t mask = op == Pointwise::where ? 0 : op == Pointwise::check ? 1 : arity;
  TensorType type{operand(node, op == Pointwise::where ? 1 : 0).dtype};
  for (size_t i = 0; i < arity; ++i) {
    require(operand(node, i).dtype == (i == mask ? DType::boolean : type.dtype),
            "has operands of mixed dtypes");
    auto sizes = broadcast_sizes(type.sizes, operand(node, i).sizes);
    require(sizes.has_value(), "has operands that do not broadcast");
    type.sizes = std::move(*sizes);
  }
  if ((entry.promotion != Promotion::special || is_custom) &&
      (is_half(type.dtype) || !entry.accepts(type.dtype)))
    fail("is not a primitive on {}", text_name(type.dtype));
  if (op == Pointwise::check || is_custom) required_constant<std::string>(node, arity);
  if (op == Pointwise::cast) type.dtype = dtype_from_torch_code(integer(node, 1));
  if (entry.promotion == Promotion::compare) type.dtype = DType::boolean;
  return type;
}

TensorType reduce_type(const Node& node) {
  require_inputs(node, 1, 2);
  require(node.kind == name_of(node.reduction), "is not the name of its primitive");
  TensorType type = operand(node);
  const Shape& dims = dimensions(node);
  require(size_of(type.dtype) >= 4, "needs an operand of 32 or 64 bits");
  require(!dims.empty() && std::is_sorted(dims.begin(), dims.end()), "needs sorted dimensions");
  require(integer(node, 2) == 1, "must keep its dimensions");
  for (const int64_t dim : dims) type.sizes[dim] = 1;
  return type;
}

TensorType matmul_type(const Node& node) {
  require_inputs(node, 2, 0);
  TensorType a = operand(node, 0);
  const TensorType& b = operand(node, 1);
  require(is_floating(a.dtype) && a.dtype == b.dtype, "needs operands of one floating dtype");
  require(a.rank() == b.rank() && (a.rank() == 2 || (a.rank() == 3 && a.sizes[0] == b.sizes[0])) &&
              a.sizes.back() == b.sizes[b.rank() - 2],
          "has operands whose sizes do not fit");
  a.sizes.back() = b.sizes.back();
  return a;
}

TensorType slice_type(const Node& node) {
  require_inputs(node, 1, 4);
  TensorType type = operand(node);
  int64_t& size = type.sizes[dimension(node, 1)];
  const int64_t start = integer(node, 2), end = integer(node, 3), step = integer(node, 4);
  require(0 <= start && start <= end && end <= size && step > 0, "is out of bounds");
  size = start == end ? 0 : (end - start - 1) / step + 1;
  return type;
}

TensorType cat_type(const Node& node) {
  const size_t pieces = std::max<size_t>(node.operands().size(), 1);
  require_inputs(node, pieces, 1);
  const int64_t dim = dimension(node, pieces);
  TensorType type = operand(node);
  for (size_t i = 1; i < pieces; ++i) {
    TensorType piece = operand(node, i);
    require(piece.dtype == type.dtype && piece.rank() == type.rank(), "has pieces of mixed dtypes or ranks");
    type.sizes[dim] = piece.sizes[dim] += type.sizes[dim];
    require(piece.sizes == type.sizes, "has pieces whose sizes do not fit");
  }
  return type;
}

TensorType indexing_type(const Node& node) {
  const size_t count = std::max<size_t>(node.operands().size(), is_scatter(node.prim) ? 3 : 2);
  require_inputs(node, count, 1);
  const TensorType& x = operand(node);
  const Shape& dims = required_constant<Shape>(node, count);
  require(x.rank() > 0 && wrap_dims(dims, x.rank()) == dims && std::is_sorted(dims.begin(), dims.end()) &&
              dims.size() == indices_of(node).size(),
          "needs sorted dimensions, and an index for each");
  std::vector<Shape> sizes;
  for (const SsaValue* index : indices_of(node)) {
    require(index->tensor().dtype == DType::i64 && index->tensor().rank() == x.rank(),
            "needs Long indices of its operand's rank");
    sizes.push_back(index->tensor().sizes);
  }
  const std::optional<Shape> points = indexed_sizes(x.sizes, sizes, dims);
  require(points.has_value(), "has indices that do not broadcast");
  if (!is_scatter(node.prim)) return {x.dtype, *points};
  require(operand(node, 1).dtype == x.dtype && operand(node, 1).sizes == *points,
          "has a source that does not fit its indices");
  return x;
}

/// The dtype and sizes that a primitive's inputs imply.
TensorType implied_type(const Node& node) {
  switch (node.prim) {
    case Prim::none: break;
    case Prim::literal: {
      const auto* value = node.attribute<HostTensor>("value");
      require(value, "holds no tensor");
      return value->type();
    }
    case Prim::number: {
      require_inputs(node, 0, 1);
      const Kind kind = node.input(0)->type.kind;
      require(node.input(0)->type.is_number(), "needs a number");
      return {kind == Kind::boolean ? DType::boolean : kind == Kind::integer ? DType::i64 : DType::f64};
    }
    case Prim::random_key: require_inputs(node, 0, 0); return {DType::i64};
    case Prim::iota: require_inputs(node, 0, 1); return {DType::i64, {integer(node, 0)}};
    case Prim::pointwise: return pointwise_type(node);
    case Prim::reduce: return reduce_type(node);
    case Prim::scan:
      require_inputs(node, 1, 1);
      dimension(node, 1);
      require(size_of(operand(node).dtype) >= 4, "needs an operand of 32 or 64 bits");
      return operand(node);
    case Prim::gather:
    case Prim::scatter:
    case Prim::scatter_add: return indexing_type(node);
    case Prim::convolution: return convolution_type(node);
    case Prim::matmul: return matmul_type(node);
    case Prim::permute:
      require_inputs(node, 1, 1);
      require(dimensions(node).size() == operand(node).rank(), "needs every dimension once");
      return {operand(node).dtype, permuted(operand(node).sizes, dimensions(node))};
    case Prim::reshape:
    case Prim::expand: {
      require_inputs(node, 1, 1);
      const Shape& sizes = required_constant<Shape>(node, 1);
      check_sizes(sizes);
      require(node.prim == Prim::reshape ? numel(sizes) == operand(node).numel()
                                         : broadcast_sizes(operand(node).sizes, sizes) == sizes,
              "has sizes that do not fit its operand");
      return {operand(node).dtype, sizes};
    }
    case Prim::slice: return slice_type(node);
    case Prim::diagonal: {
      require_inputs(node, 1, 3);
      const Shape& sizes = operand(node).sizes;
      require(integer(node, 1) == 0 && integer(node, 2) == -2 && integer(node, 3) == -1 &&
                  sizes.size() >= 2 && sizes.back() == sizes[sizes.size() - 2],
              "is not the main diagonal of square matrices");
      return {operand(node).dtype, Shape(sizes.begin(), sizes.end() - 1)};
    }
    case Prim::unfold: {
      require_inputs(node, 1, 3);
      Shape sizes = operand(node).sizes;
      const int64_t dim = dimension(node, 1), size = integer(node, 2), step = integer(node, 3);
      require(size > 0 && size <= sizes[dim] && step > 0, "has windows that do not fit its operand");
      sizes[dim] = (sizes[dim] - size) / step + 1;
      sizes.push_back(size);
      return {operand(node).dtype, sizes};
    }
    case Prim::flip:
      require_inputs(node, 1, 1);
      dimensions(node);
      return operand(node);
    case Prim::cat: return cat_type(node);
    case Prim::detach:
    case Prim::clone: require_inputs(node, 1, 0); return operand(node);
    case Prim::with_gradient:
      if (node.inputs().size() > 2) {
        require_inputs(node, node.inputs().size() - 1, 1);
        require(node.inputs().back()->type.kind == Kind::opaque, "needs a graph as its last input");
        return operand(node);
      }
      [[fallthrough]];
    case Prim::copy:
      require_inputs(node, 2, 0);
      require(operand(node, 0).dtype == operand(node, 1).dtype &&
                  operand(node, 0).sizes == operand(node, 1).sizes,
              "needs operands of one dtype and shape");
      return operand(node);
    case Prim::empty:
      require_inputs(node, 0, 2);
      return {dtype_from_torch_code(integer(node, 1)), required_constant<Shape>(node, 0)};
  }
  fail("is not a primitive");
}

}  // namespace

void verify_primitive(const Node& node) {
  try {
    require(node.output_count() == 1 && node.output()->type.is_complete(), "needs one exactly typed result");
    const TensorType implied = implied_type(node);
    const bool is_mark = node.kind == kinds::no_grad || node.kind == kinds::with_reverse_gradient;
    if (const std::string_view name = traits(node.prim).name; !name.empty() && !is_mark)
      require(node.kind == name, "is not the name of its primitive");
    const TensorType& actual = node.output()->tensor();
    if (actual.dtype != implied.dtype || actual.sizes != implied.sizes)
      fail("gives {}, but its result is typed {}", to_string(implied), to_string(actual));
  } catch (const Error& error) {
    fail_at(node.location, "{} {}", node.kind, error.message());
  }
}

}  // namespace braze::detail
