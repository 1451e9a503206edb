// Ops that draw random numbers. Each draw is a pure function of a fresh key and the element's position.

#include <cmath>
#include <numbers>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

int significand_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::f16 ? 11 : 8;
  return dtype == DType::f32 ? 24 : 53;
}

/// Uniform in [0, 1), in the compute dtype, on a grid that `dtype` holds exactly.
Expr uniform(Builder& builder, const Shape& sizes, DType dtype) {
  require_domain(dtype, floats);
  const int bits = significand_bits(dtype);
  const Expr word = cast(random_bits(builder, sizes), dtype == DType::f64 ? DType::i64 : DType::i32);
  return cast(word & ((int64_t{1} << bits) - 1), compute_dtype(dtype)) * std::ldexp(1.0, -bits);
}

/// By the Box-Muller transform.
Expr normal(Builder& builder, const Shape& sizes, DType dtype) {
  const Expr radius = sqrt(-2 * log(1 - uniform(builder, sizes, compute_dtype(dtype))));
  return radius * cos(2 * std::numbers::pi * uniform(builder, sizes, compute_dtype(dtype)));
}

template <Expr (*distribution)(Builder&, const Shape&, DType)>
Expr draw(const Args& args) {
  const TensorType type = requested_type(args);
  return laid_out(cast(distribution(args.builder(), type.sizes, type.dtype), type.dtype), type.strides);
}

void require_probability(double p) {
  if (!(p >= 0 && p <= 1)) fail("needs a probability between 0 and 1, but got {}", p);
}

/// The result of dropout, and which elements it kept.
std::vector<Expr> dropped(Builder& builder, Expr x, double p) {
  require_probability(p);
  const Elementwise frame({x}, Promotion::common, floats);
  const Expr wide = frame.widen(x);
  const Expr kept = uniform(builder, x.sizes(), DType::f32) >= builder.parameter(p, DType::f32);
  // A product, as in PyTorch: dropping a NaN leaves a NaN.
  return {frame.finish(wide * where(kept, parameter_like(wide, p == 1 ? 0 : 1 / (1 - p)), 0)), kept};
}

Expr dropout(Builder& builder, Expr x, double p, bool train) {
  require_probability(p);
  return !train || p == 0 || x.numel() == 0 ? x : dropped(builder, x, p)[0];
}

Results native_dropout(Builder& builder, Expr x, double p, std::optional<bool> train) {
  std::vector<Expr> results = train.value_or(true)
                                  ? dropped(builder, x, p)
                                  : std::vector{x, full(builder, x.sizes(), true, DType::boolean)};
  results[1] = laid_out(results[1], dense_strides(x.type()));
  return results;
}

/// Drops whole channels.
Expr feature_dropout(Builder& builder, Expr x, double p, bool train) {
  if (!train || p == 0 || x.numel() == 0) return x;
  if (x.rank() < 2) fail("needs at least 2 dimensions, but got {}", x);
  const Shape sizes = spliced(Shape(x.rank(), 1), 0, 2, {x.size(0), x.size(1)});
  return x * call("aten::dropout", full(builder, sizes, 1, x.dtype()), p, true);
}

Expr alpha_dropout(Expr x, double p, bool train) {
  if (train && p != 0) fail("is supported only when it is not training");
  return x;
}

/// A contiguous tensor like `x` that holds 1 with the probability `p`, which broadcasts to it, and else 0.
Expr bernoulli(Expr x, Expr p) {
  require_domain(p.dtype(), floats);
  const Expr chance = expand(widened(p), x.sizes());
  const Expr is_one = uniform(x.builder(), x.sizes(), chance.dtype()) < chance;
  const Expr ok = (chance >= 0) & (chance <= 1);
  return contiguous(
      cast(checked(is_one, ok, "aten::bernoulli: a probability is not between 0 and 1"), x.dtype()));
}

Expr bernoulli_of_number(Builder& builder, Expr x, double p) {
  require_probability(p);
  return bernoulli(x, builder.parameter(p, x.dtype() == DType::f64 ? DType::f64 : DType::f32));
}

Expr rrelu(Builder& builder, Expr x, Expr lower, Expr upper, bool training) {
  if (lower.constant() && upper.constant() && lower.constant()->to_double() > upper.constant()->to_double())
    fail("needs a lower bound of at most {}, but got {}", to_string(*upper.constant()),
         to_string(*lower.constant()));
  const Elementwise frame({x}, Promotion::common, floats);
  const Expr wide = frame.widen(x), low = frame.widen(lower), high = frame.widen(upper);
  const Expr slope =
      training ? low + (high - low) * uniform(builder, x.sizes(), wide.dtype()) : (low + high) / 2;
  return frame.finish(leaky_relu(wide, slope));
}

}  // namespace

void add_random(Registry& table) {
  table.random(fmt::format("aten::rand(int[] size, {})", tensor_options), draw<uniform>);
  table.random(fmt::format("aten::randn(int[] size, {})", tensor_options), draw<normal>);
  table.random(fmt::format("aten::rand_like(Tensor self, {}, int? memory_format=None)", tensor_options),
               draw<uniform>);
  table.random(fmt::format("aten::randn_like(Tensor self, {}, int? memory_format=None)", tensor_options),
               draw<normal>);
  table.random("aten::dropout[_](Tensor input, float p, bool train)", dropout, Effect::view);
  table.random("aten::feature_dropout[_](Tensor input, float p, bool train)", feature_dropout, Effect::view);
  table.view_or_self("aten::alpha_dropout[_](Tensor input, float p, bool train)", alpha_dropout);
  table.alias("aten::feature_alpha_dropout", "aten::alpha_dropout");
  table.random("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
               native_dropout);
  table.op("aten::native_dropout_backward(Tensor grad_output, Tensor mask, Scalar scale)",
           [](Expr grad, Expr mask, Expr scale) { return grad * mask * scale; });

  const auto add_bernoulli = [&](std::string_view head, Definition definition) {
    table.random(fmt::format("aten::bernoulli{}, Any generator=None)", head), std::move(definition),
                 Effect::fresh);
  };
  add_bernoulli("[_](Tensor self, Tensor p",
                [](Expr x, Expr p) { return laid_out(bernoulli(x, p), dense_strides(x.type())); });
  add_bernoulli("(Tensor self, float p", bernoulli_of_number);
  // Without `p`, the functional form takes the probabilities from `self`, and the in-place form takes one
  // half.
  add_bernoulli("(Tensor self", [](Expr x) { return bernoulli(x, x); });
  add_bernoulli("[_](Tensor self, float p=0.5", bernoulli_of_number);

  table.random(
      "aten::rrelu[_](Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, "
      "bool training=False, Any generator=None)",
      rrelu);
  table.random("braze::random_key()", [](Builder& builder) {
    return builder.primitive(Prim::random_key, {}, {DType::i64, {}, {}});
  });
}

}  // namespace braze::detail
