#include "ir/ops/verifier.h"

#include <algorithm>

#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/inner_gradients.h"

namespace braze::detail {
namespace {

/// Throws an Error without a location, whose message the Verifier puts after the node's kind.
template <class... Args>
void require(bool ok, fmt::format_string<Args...> format, Args&&... args) {
  if (!ok) fail(format, std::forward<Args>(args)...);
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

/// Checks the canonical form that ir/graph/primitive_rows.def defines. Strides are not checked.
void verify_primitive(const Node& node) {
  require(node.output_count() == 1 && node.output()->type.is_complete(), "needs one exactly typed result");
  const TensorType implied = implied_type(node);
  const bool is_mark = node.kind == kinds::no_grad || node.kind == kinds::with_reverse_gradient;
  if (const std::string_view name = traits(node.prim).name; !name.empty() && !is_mark)
    require(node.kind == name, "is not the name of its primitive");
  const TensorType& actual = node.output()->tensor();
  if (actual.dtype != implied.dtype || actual.sizes != implied.sizes)
    fail("gives {}, but its result is typed {}", to_string(implied), to_string(actual));
}

std::string label(const SsaValue& value) {
  return value.name.empty() ? fmt::format("value {}", value.id()) : "%" + value.name;
}

void verify_block_shape(const Node& node, size_t index, size_t inputs, size_t outputs) {
  const Block& block = *node.blocks()[index];
  require(block.input_count() == inputs, "needs {} inputs to block{}, but it has {}", inputs, index,
          block.input_count());
  require(block.outputs().size() == outputs, "needs {} outputs from block{}, but it has {}", outputs, index,
          block.outputs().size());
}

void verify_branch(const Node& node) {
  require(node.inputs().size() == 1 && node.blocks().size() == 2, "needs one condition and two blocks");
  for (const size_t index : {0, 1}) verify_block_shape(node, index, 0, node.output_count());
}

void verify_loop(const Node& node) {
  require(node.inputs().size() >= 2 && node.blocks().size() == 1,
          "needs a trip count, a condition and one block");
  const size_t carried = node.inputs().size() - 2;
  require(node.output_count() == carried, "carries {} values, but has {} outputs", carried,
          node.output_count());
  verify_block_shape(node, 0, carried + 1, carried + 1);
}

bool holds(const Type& type, const Attribute& value) {
  if (type.kind == Kind::unknown || type.kind == Kind::opaque) return true;
  if (type.kind == Kind::optional) return holds(type.elements.at(0), value);
  if (std::holds_alternative<Scalar>(value)) return type.is_number();
  if (std::holds_alternative<std::string>(value))
    return type.kind == Kind::string || type.kind == Kind::device;
  if (const auto* tensor = std::get_if<HostTensor>(&value))
    return type.is_tensor() && (!type.has_dtype || type.tensor.dtype == tensor->dtype()) &&
           (!type.is_complete() || type.tensor.sizes == tensor->sizes());
  return std::holds_alternative<Elided>(value) || type.kind == Kind::list;
}

void verify_constant(const Node& node) {
  require(node.inputs().empty() && node.output_count() == 1, "must have no inputs and one output");
  const Type& type = node.output()->type;
  const auto value = std::ranges::find(node.attributes, "value", &std::pair<std::string, Attribute>::first);
  if (value == node.attributes.end())
    require(!type.is_number() && type.kind != Kind::string, "of type {} has no value", to_string(type));
  else if (!holds(type, value->second))
    fail("has a value that is not of type {}", to_string(type));
}

void verify_group(const Node& node) {
  const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph");
  require(subgraph && *subgraph, "has no subgraph");
  const Graph& graph = **subgraph;
  require(graph.input_count() == node.inputs().size() && graph.outputs().size() == node.output_count(),
          "has {} inputs and {} outputs, but its subgraph has {} and {}", node.inputs().size(),
          node.output_count(), graph.input_count(), graph.outputs().size());
}

void verify_structure(const Node& node) {
  if (node.kind == kinds::branch) return verify_branch(node);
  if (node.kind == kinds::loop) return verify_loop(node);
  if (node.kind == kinds::constant) verify_constant(node);
  if (node.kind == kinds::group) verify_group(node);
  if (node.kind == kinds::guard)
    require(!node.inputs().empty() && node.output_count() == 0, "must have an input and no outputs");
  if (node.kind == kinds::list_construct || node.kind == kinds::tuple_construct)
    require(node.output_count() == 1, "has one output, not {}", node.output_count());
  if (node.kind == kinds::list_unpack || node.kind == kinds::tuple_unpack)
    require(node.inputs().size() == 1, "takes one input, not {}", node.inputs().size());
  if (node.prim != Prim::none) verify_primitive(node);
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), visible_(graph), uses_seen_(graph) {}

  void verify_block(const Block& block) {
    std::vector<SsaValue*> defined = block.inputs();
    for (const SsaValue* input : defined) visible_[input] = true;
    for (const Node& node : block.nodes()) {
      verify_node(node);
      if (node.kind == kinds::group) verify(**node.attribute<std::shared_ptr<const Graph>>("Subgraph"));
      for (const auto& inner : node.blocks()) verify_block(*inner);
      for (SsaValue* output : node.outputs()) {
        visible_[output] = true;
        defined.push_back(output);
      }
    }
    verify_node(block.end());
    for (const SsaValue* value : defined) {
      visible_[value] = false;
      verify_uses(*value);
    }
  }

 private:
  void verify_node(const Node& node) {
    try {
      for (const SsaValue* input : node.inputs()) {
        require(input && &input->block()->graph() == &graph_, "uses a value of another graph");
        if (!visible_[input]) fail("uses {}, which is not defined at this point", label(*input));
        ++uses_seen_[input];
      }
      verify_structure(node);
    } catch (const Error& error) {
      fail_at(node.location, "{} {}", node.kind, error.message());
    }
  }

  void verify_uses(const SsaValue& value) {
    const auto is_real = [&](const Use& use) {
      return use.index < use.user->inputs().size() && use.user->input(use.index) == &value;
    };
    if (value.uses().size() != uses_seen_[&value] ||
        !std::all_of(value.uses().begin(), value.uses().end(), is_real))
      fail_at(location_of(value), "the use list of {} does not match the nodes that use it", label(value));
  }

  const Graph& graph_;
  ValueTable<bool> visible_;
  ValueTable<size_t> uses_seen_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).verify_block(graph); }

}  // namespace braze::detail
