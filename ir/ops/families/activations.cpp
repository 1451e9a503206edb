// Activations. A branch that is not taken gets a harmless argument, so that its derivative is finite.

#include <numbers>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

Expr number_like(Expr x, double value) { return x.builder().literal(value, x.dtype()); }

/// A clamp that has no gradient at a bound.
Expr hardtanh(Expr x, Expr low, Expr high) {
  // A negative bound has wrapped around by now.
  if (x.dtype() == DType::u8 && low.constant() && high.constant() &&
      low.constant()->to_int() > high.constant()->to_int())
    fail("needs bounds that are in order and not negative for a Byte tensor");
  const Expr raised = where(x <= low, low, x);
  return where(raised >= high, high, raised);
}

Expr relu6(Expr x) { return hardtanh(x, number_like(x, 0), number_like(x, 6)); }

Expr elu(Expr x, Expr alpha, Expr scale, Expr input_scale) {
  const Expr positive = x > 0;
  const Expr below = expm1(scaled(where(positive, 0, x), input_scale));
  return scaled(where(positive, x, scaled(below, alpha)), scale);
}

Expr selu(Expr x) {
  return elu(x, number_like(x, 1.6732632423543772), number_like(x, 1.0507009873554805), number_like(x, 1));
}

Expr celu(Expr x, Expr alpha) {
  if (is_constant(alpha, 0)) fail("needs an alpha other than zero");
  return elu(x, alpha, number_like(x, 1), 1 / alpha);
}

Expr softplus(Expr x, Expr beta, Expr threshold) {
  const Expr z = scaled(x, beta);
  const Expr linear = z > threshold;
  const Expr curve = log1p(exp(where(linear, 0, z)));
  return where(linear, x, is_constant(beta, 1) ? curve : curve / beta);
}

Expr mish(Expr x) { return x * tanh(softplus(x, number_like(x, 1), number_like(x, 20))); }

Expr gelu(Expr x, const std::string& approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (approximate == "none") return 0.5 * x * (1 + erf(x * (sqrt2 / 2)));
  if (approximate != "tanh") fail("needs the approximation 'none' or 'tanh', but got '{}'", approximate);
  return 0.5 * x * (1 + tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x))));
}

/// Whether `x` is no further from 0 than `lambda`, which PyTorch first rounds to the dtype of `x`.
Expr is_within(Expr x, Expr lambda) { return abs(x) <= cast(lambda, x.dtype()); }

Expr hardshrink(Expr x, Expr lambda) {
  require_domain(x.dtype(), floats);
  return where(is_within(x, lambda), 0, x);
}

/// On halves, PyTorch's value takes lambda as a float, and only its gradient rounds it.
Expr softshrink(Expr self, Expr given) {
  if (given.constant() && given.constant()->to_double() < 0)
    fail("needs a lambda of at least 0, but got {}", to_string(*given.constant()));
  const Elementwise frame({self}, Promotion::common, floats);
  const Expr x = frame.widen(self), lambda = frame.widen(given);
  const Expr value = where(is_within(x, lambda), 0, x - where(x > 0, lambda, -lambda));
  return frame.finish(with_gradient(value, where(is_within(self, given), 0, x)));
}

Expr prelu(Expr x, Expr weight) {
  require_same_dtype(x, weight);
  if (weight.rank() > 1) require_rank(weight, 1, "the weight");
  const Expr slope = weight.numel() == 1 ? reshape(weight, {}) : per_channel(weight, x);
  const Elementwise frame({x, slope}, Promotion::common, floats);
  const Expr wide = frame.widen(x);
  return frame.finish(leaky_relu(wide, frame.widen(slope)));
}

Expr glu(Expr x, int64_t dim) {
  if (x.rank() == 0 || x.size(dim) % 2 != 0) fail("cannot halve dimension {} of {}", dim, x);
  const int64_t half = x.size(dim) / 2;
  const Expr value = slice(x, dim, 0, half), gate = slice(x, dim, half, 2 * half);
  const Elementwise frame({value, gate}, Promotion::common, floats);
  const Expr opening = sigmoid(frame.widen(gate));
  return frame.finish(frame.widen(value) * opening);
}

}  // namespace

void add_activations(Registry& table) {
  const auto activation = [&](std::string_view signature, Definition definition, int domain = floats) {
    table.elementwise(signature, Promotion::common, domain, std::move(definition));
  };
  activation("aten::relu6[_](Tensor self)", relu6, numbers);
  activation("aten::hardtanh[_](Tensor self, Scalar min_val=-1, Scalar max_val=1)", hardtanh, numbers);
  activation(
      "aten::threshold[_](Tensor self, Scalar threshold, Scalar value)",
      [](Expr x, Expr threshold, Expr value) { return where(x <= threshold, value, x); }, numbers);
  activation("aten::leaky_relu[_](Tensor self, Scalar negative_slope=0.01)", leaky_relu);
  activation("aten::elu[_](Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)", elu);
  activation("aten::selu[_](Tensor self)", selu);
  activation("aten::celu[_](Tensor self, Scalar alpha=1)", celu);
  activation("aten::gelu[_](Tensor self, str approximate='none')", gelu);
  activation("aten::silu[_](Tensor self)", [](Expr x) { return x * sigmoid(x); });
  activation("aten::mish[_](Tensor self)", mish);
  activation("aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20)", softplus);
  activation("aten::hardsigmoid[_](Tensor self)", [](Expr x) { return relu6(x + 3) / 6; });
  activation("aten::hardswish[_](Tensor self)", [](Expr x) { return x * relu6(x + 3) / 6; });
  activation("aten::softsign(Tensor self)", [](Expr x) { return x / (1 + abs(x)); });
  activation("aten::tanhshrink(Tensor self)", [](Expr x) { return x - tanh(x); });
  table.op("aten::hardshrink(Tensor self, Scalar lambd=0.5)", hardshrink);
  table.op("aten::softshrink(Tensor self, Scalar lambd=0.5)", softshrink);
  table.op("aten::log_sigmoid(Tensor self)",
           [](Expr x) { return contiguous(cast(log_sigmoid(floating_input(x)), x.dtype())); });
  table.op("aten::prelu(Tensor self, Tensor weight)", prelu);
  table.op("aten::glu(Tensor self, int dim=-1)", glu);
}

}  // namespace braze::detail
