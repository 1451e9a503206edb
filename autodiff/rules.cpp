#include "autodiff/rules.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "autodiff/backward.h"
#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/custom.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"

// Every rule is linear in `grad`, and applies to it only primitives whose own rules do not read it back.
// Forward mode relies on that (see forward.cpp).

namespace braze::detail {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;

/// 0 for an exponent of 0, even where the base is 0.
Expr power_slope(Expr base, Expr exponent) {
  const std::optional<Scalar> known = exponent.constant();
  if (!known || known->to_double() == 0) return where(exponent == 0, 0, exponent * pow(base, exponent - 1));
  const double n = known->to_double();
  return n * (n == 2 ? base : n == 3 ? base * base : pow(base, n - 1));
}

/// The gradient of a divisor is constant along the dimensions that it is broadcast over, so it is summed
/// first and divided once. Otherwise the two gradients share their division.
std::vector<Expr> quotient_rule(Expr divisor, Expr result, Expr grad, const std::vector<bool>& wanted) {
  const bool broadcast = divisor.numel() != result.numel();
  const Expr scaled = wanted[0] || !broadcast ? grad / divisor : Expr();
  if (!wanted[1]) return {scaled};
  return {scaled, broadcast ? -sum_to(grad * result, divisor.sizes()) / divisor : -(scaled * result)};
}

/// May give gradients at the result's sizes, and may leave out trailing ones that are zero.
std::vector<Expr> pointwise_rule(Pointwise op, const std::vector<Expr>& operands, Expr result, Expr grad,
                                 const std::vector<bool>& wanted) {
  const Expr x = operands.front();
  const Expr a = operands.front(), b = operands.back();
  // Emits only the gradients that are wanted.
  const auto each = [&](auto... formulas) {
    size_t i = 0;
    return std::vector<Expr>{wanted[i++] ? formulas() : Expr()...};
  };
  const auto zero = [] { return Expr(); };
  const auto same = [&] { return grad; };

  switch (op) {
    case Pointwise::neg: return {-grad};
    case Pointwise::abs: return {grad * sign(x)};
    case Pointwise::relu: return {where(result <= 0, 0, grad)};  // A product would let a NaN in grad through.
    case Pointwise::sqrt: return {grad / (2 * result)};
    case Pointwise::rsqrt: return {-0.5 * grad * (result * result * result)};
    case Pointwise::exp: return {grad * result};
    case Pointwise::exp2: return {grad * result * ln2};
    case Pointwise::expm1: return {grad * (result + 1)};
    case Pointwise::log: return {grad / x};
    case Pointwise::log2: return {grad / (x * ln2)};
    case Pointwise::log10: return {grad / (x * ln10)};
    case Pointwise::log1p: return {grad / (x + 1)};
    case Pointwise::sin: return {grad * cos(x)};
    case Pointwise::cos: return {grad * -sin(x)};
    case Pointwise::tan: return {grad * (1 + result * result)};
    case Pointwise::asin: return {grad * rsqrt(1 - x * x)};
    case Pointwise::acos: return {grad * -rsqrt(1 - x * x)};
    case Pointwise::atan: return {grad / (1 + x * x)};
    case Pointwise::sinh: return {grad * cosh(x)};
    case Pointwise::cosh: return {grad * sinh(x)};
    case Pointwise::tanh: return {grad * (1 - result * result)};
    case Pointwise::asinh: return {grad * rsqrt(x * x + 1)};
    case Pointwise::acosh: return {grad * rsqrt(x * x - 1)};
    case Pointwise::atanh: return {grad / (1 - x * x)};
    case Pointwise::erf: return {grad * (2 * inv_sqrtpi * exp(-(x * x)))};
    case Pointwise::erfc: return {grad * (-2 * inv_sqrtpi * exp(-(x * x)))};
    case Pointwise::sigmoid: return {grad * ((1 - result) * result)};
    case Pointwise::add: return {grad, grad};
    case Pointwise::sub: return each(same, [&] { return -sum_to(grad, b.sizes()); });
    case Pointwise::mul: return each([&] { return grad * b; }, [&] { return grad * a; });
    case Pointwise::div: return quotient_rule(b, result, grad, wanted);
    case Pointwise::fmod: return each(same, [&] { return grad * -trunc(a / b); });
    case Pointwise::pow:
      return each([&] { return grad * power_slope(a, b); },
                  [&] { return grad * where((a == 0) & (b >= 0), 0, result * log(a)); });
    case Pointwise::atan2: {
      const Expr square = a * a + b * b;
      const Expr scaled = grad * where(square == 0, 0, 1 / square);
      return each([&] { return scaled * b; }, [&] { return scaled * -a; });
    }
    case Pointwise::hypot:
      return each([&] { return grad * (a / result); }, [&] { return grad * (b / result); });
    case Pointwise::copysign: return each([&] { return grad * where(a == 0, 0, result / a); });
    case Pointwise::maximum:
    case Pointwise::minimum: {
      const Expr share = where(a == b, 0.5 * grad, grad);
      const auto loses = [&](Expr p, Expr q) { return op == Pointwise::maximum ? p < q : p > q; };
      return each([&] { return where(loses(a, b), 0, share); }, [&] { return where(loses(b, a), 0, share); });
    }
    case Pointwise::where:
      return each(zero, [&] { return where(x, grad, 0); }, [&] { return where(x, 0, grad); });
    case Pointwise::cast: return {cast(grad, x.dtype())};
    case Pointwise::check: return {grad};
    case Pointwise::custom: bug("a custom op brings its own rule");
    // Steps, and primitives whose results are not floating.
    case Pointwise::floor:
    case Pointwise::ceil:
    case Pointwise::trunc:
    case Pointwise::round:
    case Pointwise::quotient:
    case Pointwise::bit_not:
    case Pointwise::bit_and:
    case Pointwise::bit_or:
    case Pointwise::bit_xor:
    case Pointwise::philox:
    case Pointwise::eq:
    case Pointwise::ne:
    case Pointwise::lt:
    case Pointwise::le:
    case Pointwise::gt:
    case Pointwise::ge: break;
  }
  return {};
}

/// For each element of a matrix, the product of the others in its row, by multiplication alone: an element's
/// is its neighbour times that of their pair.
Expr others_by_pairs(Expr x) {
  const int64_t rows = x.size(0), length = x.size(1), half = (length + 1) / 2;
  const auto ones = [&](int64_t count) { return full(x.builder(), {rows, count}, 1, x.dtype()); };
  if (length == 1) return ones(1);
  const Expr pairs = reshape(cat({x, ones(length % 2)}, 1), {rows, half, 2});
  const Expr outside = others_by_pairs(select(pairs, 2, 0) * select(pairs, 2, 1));
  return slice(reshape(unsqueeze(outside, 2) * flip(pairs, {2}), {rows, 2 * half}), 1, 0, length);
}

/// For each element, the product of the others along `dims`. The value divides the element out, with zeros
/// set aside, which takes one kernel; its derivatives are those of the pairs, which are right at zeros too.
Expr product_of_others(Expr x, const Shape& dims) {
  const Expr is_zero = x == 0, nonzero = where(is_zero, 1, x);
  const Expr zeros = cast(is_zero, DType::i64);
  const Expr total = reduce(Reduction::prod, nonzero, dims, true);
  const Expr value = where(sum(zeros, dims, true) == zeros, total / nonzero, 0);

  const Shape order = order_with(x.rank(), dims, x.rank() - std::ssize(dims));
  const Expr rows = permute(x, order);
  const Expr others = others_by_pairs(reshape(rows, {total.numel(), x.numel() / total.numel()}));
  return with_gradient(value, permute(reshape(others, rows.sizes()), inverse_permutation(order)));
}

Expr reduction_rule(Reduction reduction, Expr x, const Shape& dims, Expr result, Expr grad) {
  switch (reduction) {
    case Reduction::sum: return expand(grad, x.sizes());
    case Reduction::prod: return grad * product_of_others(x, dims);
    case Reduction::amax:
    case Reduction::amin: {
      // A NaN has no ties, and spoils its whole row. A product with a mask would let the infinite tangent of
      // an element that loses through.
      const Expr ties = sum(cast(x == result, x.dtype()), dims, true);
      const Expr loses = reduction == Reduction::amax ? x < result : x > result;
      return where(loses, 0, grad / where(ties == 0, std::numeric_limits<double>::quiet_NaN(), ties));
    }
  }
  bug("unknown reduction");
}

Expr transposed(Expr x) { return transpose(x, -1, -2); }

/// `a` times `b`, laid out as `operand` is. A weight that was transposed on its way into a product then
/// gets a contiguous gradient without a copy.
Expr product_like(Expr operand, Expr a, Expr b) {
  const Shape& strides = operand.strides();
  if (strides.back() > 1 && strides[strides.size() - 2] == 1)
    return transposed(matmul(transposed(b), transposed(a)));
  return matmul(a, b);
}

std::vector<Expr> cat_rule(const std::vector<Expr>& pieces, int64_t dim, Expr grad,
                           const std::vector<bool>& wanted) {
  std::vector<Expr> gradients(pieces.size());
  int64_t start = 0;
  for (size_t i = 0; i < pieces.size(); start += pieces[i++].size(dim))
    if (wanted[i]) gradients[i] = slice(grad, dim, start, start + pieces[i].size(dim));
  return gradients;
}

/// Halves are summed in float, as in a reduction.
Expr gather_rule(Expr x, const std::vector<Expr>& indices, const Shape& dims, Expr grad) {
  const Expr wide = cast(grad, compute_dtype(x.dtype()));
  return cast(scatter_add(full(x.builder(), x.sizes(), 0, wide.dtype()), wide, indices, dims), x.dtype());
}

/// As in PyTorch, an element of the source that a later one replaces gets a gradient too.
std::vector<Expr> scatter_rule(const Node& node, const std::vector<Expr>& operands, Expr grad,
                               const std::vector<bool>& wanted) {
  const std::vector<Expr> indices(operands.begin() + 2, operands.end());
  const Shape& dims = indexed_dims(node);
  const bool replaces = node.prim == Prim::scatter && wanted[0];
  return {replaces ? scatter(grad, zeros_like(operands[1]), indices, dims) : grad,
          wanted[1] ? gather(grad, indices, dims) : Expr()};
}

std::vector<Expr> custom_rule(const Node& node, const std::vector<Expr>& operands, Expr result, Expr grad) {
  const CustomOp& op = custom_of(node);
  if (!op.partials) fail_at(node.location, "custom op '{}' has no derivative", op.name);
  std::vector<Expr> gradients = op.partials(operands, result);
  if (gradients.size() != operands.size())
    fail_at(node.location, "custom op '{}' has {} operands, but gave {} derivatives", op.name,
            operands.size(), gradients.size());
  for (Expr& gradient : gradients) {
    if (gradient) gradient = grad * cast(gradient, grad.dtype());
    if (gradient && gradient.sizes() != result.sizes())
      fail_at(node.location, "a derivative of custom op '{}' is {}, but its result is {}", op.name, gradient,
              result);
  }
  return gradients;
}

std::vector<Expr> rule(const Node& node, const std::vector<Expr>& operands, Expr result, Expr grad,
                       const std::vector<bool>& wanted) {
  const Expr x = operands.front();
  switch (node.prim) {
    case Prim::pointwise:
      if (node.is(Pointwise::custom)) return custom_rule(node, operands, result, grad);
      return pointwise_rule(node.pointwise, operands, result, grad, wanted);
    case Prim::reduce: return {reduction_rule(node.reduction, x, node.ints_argument(1), result, grad)};
    case Prim::scan: {
      const int64_t dim = node.int_argument(1);
      return {flip(cumsum(flip(grad, {dim}), dim), {dim})};
    }
    case Prim::gather:
      return {gather_rule(x, {operands.begin() + 1, operands.end()}, indexed_dims(node), grad)};
    case Prim::scatter:
    case Prim::scatter_add: return scatter_rule(node, operands, grad, wanted);
    case Prim::convolution: {
      const ConvolutionShape shape = ConvolutionShape::of(node);
      return {wanted[0] ? convolution_input_gradient(grad, x, operands[1], shape) : Expr(),
              wanted[1] ? convolution_weight_gradient(grad, x, operands[1], shape) : Expr()};
    }
    case Prim::matmul: {
      const Expr a = operands[0], b = operands[1];
      return {wanted[0] ? product_like(a, grad, transposed(b)) : Expr(),
              wanted[1] ? product_like(b, transposed(a), grad) : Expr()};
    }
    case Prim::permute: return {permute(grad, inverse_permutation(node.ints_argument(1)))};
    case Prim::reshape: return {reshape(grad, x.sizes())};
    case Prim::slice:
      return {slice_scatter(zeros_like(x), grad, node.int_argument(1), node.int_argument(2),
                            node.int_argument(4))};
    case Prim::diagonal: return {diagonal_scatter(zeros_like(x), grad)};
    case Prim::unfold: {
      const Expr wide = cast(grad, compute_dtype(x.dtype()));
      return {
          cast(scatter_windows(node, full(x.builder(), x.sizes(), 0, wide.dtype()), wide, true), x.dtype())};
    }
    case Prim::flip: return {flip(grad, node.ints_argument(1))};
    case Prim::cat: return cat_rule(operands, node.int_argument(operands.size()), grad, wanted);
    case Prim::expand:
    case Prim::clone: return {grad};
    case Prim::with_gradient:
      return has_backward(node) ? apply_backward(node, operands, result, grad) : std::vector{Expr(), grad};
    case Prim::detach:
    case Prim::literal:
    case Prim::number:
    case Prim::random_key:
    case Prim::iota:
    case Prim::empty: return {};
    case Prim::none:
    case Prim::copy: break;
  }
  bug("{} has no derivative rule", node.kind);
}

}  // namespace

std::vector<Expr> pull_back(const Node& node, const std::vector<Expr>& operands, Expr result, Expr grad,
                            const std::vector<bool>& wanted) {
  std::vector<bool> needed(operands.size());
  for (size_t i = 0; i < operands.size(); ++i)
    needed[i] = wanted[i] && is_floating(operands[i].dtype()) && operands[i].numel() > 0;
  std::vector<Expr> gradients;
  if (std::ranges::count(needed, true) > 0 && grad && is_floating(result.dtype()) && result.numel() > 0)
    gradients = rule(node, operands, result, grad, needed);
  gradients.resize(operands.size());
  for (size_t i = 0; i < operands.size(); ++i)
    gradients[i] = needed[i] && gradients[i] ? sum_to(gradients[i], operands[i].sizes()) : Expr();
  return gradients;
}

}  // namespace braze::detail
