#include "fuser/lower/rewrites.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

constexpr size_t most_merged_pieces = 64;

SsaValue* unexpanded(SsaValue* value) {
  return value->prim() == Prim::expand ? value->node()->input(0) : value;
}

/// The 0-dim literal that `value` shows at every position, if there is one.
SsaValue* uniform(SsaValue* value) {
  value = unexpanded(value);
  return value->prim() == Prim::literal && value->tensor().rank() == 0 ? value : nullptr;
}

/// Whether every value of `from` is exactly a value of `to`.
bool is_lossless(DType from, DType to) {
  if (from == DType::boolean) return true;
  if (is_floating(from) != is_floating(to)) return false;
  return promote(from, to) == to;
}

/// The size of a value along a dimension that is counted from the end, as broadcasting aligns them.
int64_t size_from_end(const SsaValue* value, int64_t from_end) {
  const Shape& sizes = value->tensor().sizes;
  return from_end > std::ssize(sizes) ? 1 : sizes.end()[-from_end];
}

/// Whether a value holds the numbers from 0 to `length` along that dimension, and has no other.
bool counts_along(const SsaValue* value, int64_t from_end, int64_t length) {
  const SsaValue* counter = value->prim() == Prim::reshape ? value->node()->input(0) : value;
  return counter->prim() == Prim::iota && value->tensor().numel() == length &&
         size_from_end(value, from_end) == length;
}

bool is_result_of(const SsaValue* value, Pointwise op) { return value->node() && value->node()->is(op); }

/// For a sum along a dimension of `where(position == index, value, 0)`, where neither the index nor the value
/// changes along it: an equal value without a sum. The gradient of a loss with class labels has one.
/// Gives an absent Expr for any other reduction.
Expr sum_of_one_hot(const Node& reduction, Builder& builder) {
  SsaValue* terms = reduction.input(0);
  const Shape& sizes = terms->tensor().sizes;
  Shape dims = reduction.ints_argument(1);
  std::erase_if(dims, [&](int64_t dim) { return sizes[dim] == 1; });
  if (reduction.reduction != Reduction::sum || dims.size() != 1 || sizes[dims[0]] == 0) return {};
  const int64_t length = sizes[dims[0]], from_end = std::ssize(sizes) - dims[0];

  std::vector<DType> casts;  // The last first. They all keep zeros.
  for (; is_result_of(terms, Pointwise::cast); terms = terms->node()->input(0))
    casts.push_back(terms->tensor().dtype);
  if (!is_result_of(terms, Pointwise::where)) return {};
  const Node& choice = *terms->node();
  const std::optional<Scalar> other = builder.wrap(choice.input(2)).constant();
  SsaValue* value = unexpanded(choice.input(1));
  if (!is_result_of(choice.input(0), Pointwise::eq) || !other || other->to_double() != 0 ||
      size_from_end(value, from_end) != 1)
    return {};
  const Node& comparison = *choice.input(0)->node();
  for (const size_t side : {0, 1}) {
    const Expr index = builder.wrap(unexpanded(comparison.input(1 - side)));
    if (!counts_along(unexpanded(comparison.input(side)), from_end, length) ||
        size_from_end(index.value(), from_end) != 1)
      continue;
    const Expr is_there = (index >= 0) & (index < builder.parameter(length, DType::i64));
    Expr term = where(is_there, builder.wrap(value), builder.wrap(choice.input(2)));
    for (auto dtype = casts.rbegin(); dtype != casts.rend(); ++dtype) term = cast(term, *dtype);
    return expand(term + 0, reduction.output()->tensor().sizes);  // The sum of -0.0 is 0.0.
  }
  return {};
}

class NodeSimplifier {
 public:
  NodeSimplifier(const Node& node, Builder& builder, const ConstantFolder& fold,
                 const SimplifyOptions& options)
      : node_(node), builder_(builder), fold_(fold), options_(options), type_(node.output()->tensor()) {}

  Expr run() const {
    if (type_.numel() == 0)
      return uniform(node_.output()) ? Expr() : full(builder_, type_.sizes, 0, type_.dtype);
    if (is_view(node_.prim) || node_.prim == Prim::flip)
      if (SsaValue* literal = uniform(node_.input(0)); literal && !uniform(node_.output()))
        return widened(builder_.wrap(literal));
    switch (node_.prim) {
      case Prim::literal: return single_element();
      case Prim::number: return number();
      case Prim::pointwise: return pointwise();
      case Prim::reduce: return reduction();
      case Prim::permute: return permutation();
      case Prim::reshape: return from(Prim::reshape) ? reshape(inner(0), type_.sizes) : Expr();
      case Prim::expand: return from(Prim::expand) ? widened(inner(0)) : Expr();
      case Prim::slice:
        return from(Prim::slice) ? slice_of_slice() : from(Prim::cat) ? slice_of_cat() : Expr();
      case Prim::cat: return cat_of_cats();
      case Prim::scan: return type_.sizes[node_.int_argument(1)] == 1 ? operand(0) : Expr();
      case Prim::clone: return operand(0);
      case Prim::detach:
      case Prim::with_gradient: return options_.keep_gradient_marks ? Expr() : operand(0);
      case Prim::none:
      case Prim::random_key:
      case Prim::iota:
      case Prim::convolution:
      case Prim::gather:
      case Prim::scatter:
      case Prim::scatter_add:
      case Prim::matmul:
      case Prim::flip:
      case Prim::diagonal:
      case Prim::unfold:
      case Prim::copy:
      case Prim::empty: break;
    }
    return {};
  }

 private:
  Expr operand(size_t index) const { return builder_.wrap(node_.input(index)); }
  const Node& producer() const { return *node_.input(0)->node(); }
  bool from(Prim prim) const { return node_.input(0)->prim() == prim; }
  bool from(Pointwise op) const { return is_result_of(node_.input(0), op); }
  Expr inner(size_t index) const { return builder_.wrap(producer().input(index)); }
  Expr widened(Expr x) const { return expand(x, type_.sizes); }

  /// A reshape that is of values alone: after functionalising, strides no longer call for a copy.
  Expr reshape(Expr x, const Shape& sizes) const {
    if (x.sizes() == sizes) return x;
    return builder_.primitive(Prim::reshape, {x.value(), builder_.constant(sizes).value()},
                              TensorType::contiguous(x.dtype(), sizes));
  }

  Expr literal(Scalar value, bool parameter) const {
    return parameter ? builder_.parameter(value, type_.dtype) : builder_.literal(value, type_.dtype);
  }

  Expr single_element() const {
    if (type_.numel() != 1 || type_.rank() == 0) return {};
    return widened(literal(node_.attribute<HostTensor>("value")->get(0), is_parameter(node_)));
  }

  Expr number() const {
    const Node* source = node_.input(0)->node();
    if (!source || source->kind != kinds::constant) return {};
    return literal(*source->attribute<Scalar>("value"), is_parameter(*source));
  }

  Expr pointwise() const {
    std::vector<SsaValue*> inputs = node_.inputs();
    std::vector<Scalar> known;
    Shape sizes;
    bool parameter = false;
    for (size_t i = 0; i < node_.operands().size(); ++i) {
      if (SsaValue* constant = uniform(inputs[i])) {
        inputs[i] = constant;
        known.push_back(constant->node()->attribute<HostTensor>("value")->get(0));
        parameter |= is_parameter(*constant->node());
      } else if (sizes != type_.sizes) {
        sizes = broadcast_sizes(sizes, inputs[i]->tensor().sizes).value();
      }
    }
    if (known.size() == node_.operands().size())
      if (const auto folded = fold_(node_, known)) return widened(literal(*folded, parameter));
    if (inputs == node_.inputs()) return identity();
    const Expr narrow = builder_.copy(node_, inputs);
    if (sizes != type_.sizes) narrow.value()->type = TensorType::contiguous(type_.dtype, sizes);
    return widened(narrow);
  }

  /// Whether an operand is exactly this constant: 0.0 and -0.0 differ.
  bool is(size_t index, Scalar value) const {
    const auto constant = operand(index).constant();
    return constant && constant->identical(value.to(operand(index).dtype()));
  }

  Expr identity() const {
    const Pointwise op = node_.pointwise;
    if (op == Pointwise::cast) return from(Pointwise::cast) ? cast_of_cast() : Expr();
    if (op == Pointwise::neg || op == Pointwise::bit_not) return from(op) ? inner(0) : Expr();
    if (op == Pointwise::check) return is(1, true) ? operand(0) : Expr();
    if (op == Pointwise::where)
      return is(0, true) ? widened(operand(1)) : is(0, false) ? widened(operand(2)) : Expr();
    if (op == Pointwise::sub) return is(1, 0.0) ? operand(0) : Expr();
    if (op == Pointwise::div) return division();
    const bool on_bools = type_.dtype == DType::boolean;
    std::optional<Scalar> neutral;
    if (op == Pointwise::mul || (op == Pointwise::bit_and && on_bools)) neutral = 1;
    if (op == Pointwise::add || op == Pointwise::bit_or) neutral = -0.0;
    if (!neutral) return {};
    return is(1, *neutral) ? operand(0) : is(0, *neutral) ? operand(1) : Expr();
  }

  /// Dividing by a power of two is multiplying by its reciprocal, if that is a normal number too.
  Expr division() const {
    const auto divisor = operand(1).constant();
    int exponent = 0;
    if (!divisor || std::abs(std::frexp(divisor->to_double(), &exponent)) != 0.5 || std::abs(exponent) > 100)
      return {};
    return operand(0) * builder_.literal(1 / divisor->to_double(), type_.dtype);
  }

  Expr cast_of_cast() const {
    const DType first = inner(0).dtype(), middle = operand(0).dtype();
    if (options_.keep_float && is_half(middle) && first == DType::f32 && type_.dtype == first)
      return inner(0);
    return first == type_.dtype && is_lossless(first, middle) ? inner(0) : Expr();
  }

  Expr reduction() const {
    if (operand(0).sizes() != type_.sizes) return sum_of_one_hot(node_, builder_);
    return node_.reduction == Reduction::sum ? operand(0) + 0 : operand(0);  // The sum of -0.0 is 0.0.
  }

  Expr permutation() const {
    if (std::ranges::is_sorted(node_.ints_argument(1))) return operand(0);
    if (!from(Prim::permute)) return {};
    return permute(inner(0), permuted(producer().ints_argument(1), node_.ints_argument(1)));
  }

  Expr slice_of_slice() const {
    const int64_t dim = node_.int_argument(1);
    if (producer().int_argument(1) != dim) return {};
    const int64_t start = producer().int_argument(2) + producer().int_argument(4) * node_.int_argument(2);
    const int64_t step = producer().int_argument(4) * node_.int_argument(4);
    return slice(inner(0), dim, start, start + (type_.sizes[dim] - 1) * step + 1, step);
  }

  Expr slice_of_cat() const {
    const int64_t dim = node_.int_argument(1), start = node_.int_argument(2), end = node_.int_argument(3);
    const int64_t step = node_.int_argument(4);
    const size_t count = producer().operands().size();
    if (producer().int_argument(count) != dim || count > most_merged_pieces) return {};
    std::vector<Expr> parts;
    int64_t at = 0;
    for (size_t i = 0; i < count; at += inner(i++).size(dim)) {
      const int64_t first = start >= at ? start - at : (step - (at - start) % step) % step;
      if (first < std::min(end - at, inner(i).size(dim)))
        parts.push_back(slice(inner(i), dim, first, end - at, step));
    }
    return parts.size() == 1 ? parts[0] : cat(parts, dim);
  }

  Expr cat_of_cats() const {
    const size_t count = node_.operands().size();
    const int64_t dim = node_.int_argument(count);
    std::vector<Expr> parts;
    for (SsaValue* piece : node_.operands()) {
      const Node* nested = piece->prim() == Prim::cat ? piece->node() : nullptr;
      if (!nested || nested->int_argument(nested->operands().size()) != dim)
        parts.push_back(builder_.wrap(piece));
      else
        for (SsaValue* part : nested->operands()) parts.push_back(builder_.wrap(part));
      if (parts.size() > most_merged_pieces) return {};
    }
    return parts.size() > count ? cat(parts, dim) : Expr();
  }

  const Node& node_;
  Builder& builder_;
  const ConstantFolder& fold_;
  const SimplifyOptions& options_;
  const TensorType& type_;
};

}  // namespace

Expr rewrite(const Node& node, Builder& builder, const ConstantFolder& fold, const SimplifyOptions& options) {
  return NodeSimplifier(node, builder, fold, options).run();
}

}  // namespace braze::detail
