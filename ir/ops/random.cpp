// Ops that draw random numbers. Each draw is a pure function of a fresh key and the element's position.

#include <cmath>
#include <numbers>

#include "ir/ops/registry.h"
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

Expr dropout(Builder& builder, Expr x, double p, bool train) {
  if (!(p >= 0 && p <= 1)) fail("needs a probability between 0 and 1, but got {}", p);
  if (!train || p == 0 || x.numel() == 0) return x;
  const Elementwise frame({x}, Promotion::common, floats);
  const Expr wide = frame.widen(x);
  const Expr kept = uniform(builder, x.sizes(), DType::f32) >= builder.parameter(p, DType::f32);
  // A product, as in PyTorch: dropping a NaN leaves a NaN.
  return frame.finish(wide * where(kept, parameter_like(wide, p == 1 ? 0 : 1 / (1 - p)), 0));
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
  table.random(
      "aten::rrelu[_](Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333, "
      "bool training=False, Any generator=None)",
      rrelu);
  table.random("braze::random_key()", [](Builder& builder) {
    return builder.primitive(Prim::random_key, {}, {DType::i64, {}, {}});
  });
}

}  // namespace braze::detail
