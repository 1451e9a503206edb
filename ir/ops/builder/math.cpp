#include "ir/ops/builder/math.h"

#include <algorithm>

#include "ir/ops/builder/custom.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

bool is_tensor(const ExprOrNumber& x) { return x.expr.is_tensor(); }
bool has_dimensions(const ExprOrNumber& x) { return is_tensor(x) && x.expr.rank() > 0; }
DType dtype_of(const ExprOrNumber& x) { return x.expr ? x.expr.dtype() : x.number.dtype(); }

Builder& builder_of(std::span<const ExprOrNumber> operands) {
  for (const ExprOrNumber& operand : operands)
    if (operand.expr) return operand.expr.builder();
  bug("an elementwise op has no operand that belongs to a graph");
}

/// The dtype that a floating number counts as. Plain numbers alone belong to no graph, and count as float32.
DType dtype_of_floats(std::span<const ExprOrNumber> operands) {
  for (const ExprOrNumber& operand : operands)
    if (operand.expr) return operand.expr.builder().default_dtype;
  return DType::f32;
}

Shape common_sizes(std::span<const ExprOrNumber> operands) {
  Shape sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!has_dimensions(operands[i])) continue;
    const TensorType& type = operands[i].expr.type();
    if (type.sizes == sizes) continue;
    if (auto wider = broadcast_sizes(sizes, type.sizes)) {
      sizes = std::move(*wider);
      continue;
    }
    for (const ExprOrNumber& earlier : operands.first(i))
      if (has_dimensions(earlier) && !broadcast_sizes(earlier.expr.sizes(), type.sizes))
        fail("cannot broadcast {} with {}", earlier.expr, to_string(type));
  }
  check_sizes(sizes);
  return sizes;
}

Expr emit_pointwise(Builder& builder, Pointwise op, const std::vector<SsaValue*>& inputs, TensorType type) {
  const Expr result = builder.primitive(Prim::pointwise, inputs, std::move(type));
  result.value()->node()->kind = row(op).name;
  result.value()->node()->pointwise = op;
  return result;
}

/// The op that does the work of `op` on bools.
Pointwise on_bools(Pointwise op) {
  if (op == Pointwise::add || op == Pointwise::maximum) return Pointwise::bit_or;
  if (op == Pointwise::mul || op == Pointwise::minimum) return Pointwise::bit_and;
  return op;
}

/// Whether PyTorch hands a number to the half kernel of `op` as a float, rather than rounded to half.
bool keeps_numbers_precise(Pointwise op) {
  using enum Pointwise;
  return op == add || op == sub || op == mul || op == div;
}

}  // namespace

TensorType elementwise_type(std::span<const ExprOrNumber> operands, DType dtype) {
  Shape sizes = common_sizes(operands);
  Shape strides = elementwise_strides(operands, sizes);
  return {dtype, std::move(sizes), std::move(strides)};
}

DType result_dtype(std::span<const ExprOrNumber> operands) {
  // Tensors that were numbers yield only to real tensors; among themselves they keep their own dtypes.
  const bool real_tensor = std::any_of(operands.begin(), operands.end(), [](const ExprOrNumber& x) {
    return is_tensor(x) && !x.expr.is_number();
  });
  std::optional<DType> ranks[3];
  for (const ExprOrNumber& x : operands) {
    const bool number = !is_tensor(x) || (real_tensor && x.expr.is_number());
    const DType dtype = number && is_floating(dtype_of(x)) ? dtype_of_floats(operands) : dtype_of(x);
    std::optional<DType>& slot = ranks[number ? 2 : has_dimensions(x) ? 0 : 1];
    slot = slot ? promote(*slot, dtype) : dtype;
  }
  std::optional<DType> result;
  for (const auto& dtype : ranks)
    if (dtype && (!result || domain_of(*dtype) > domain_of(*result))) result = dtype;
  return result.value();
}

Shape elementwise_strides(std::span<const ExprOrNumber> operands, const Shape& sizes) {
  const auto plain = [](const ExprOrNumber& x) { return !is_tensor(x) || x.expr.type().is_contiguous(); };
  if (std::ranges::all_of(operands, plain)) return contiguous_strides(sizes);
  // Whole images with their channels last give just that format, whatever the stride of a batch of one was.
  const Shape pixels_first{0, 2, 3, 1};
  const auto is_image = [&](const ExprOrNumber& x) {
    return is_tensor(x) && x.expr.sizes() == sizes &&
           is_contiguous(permuted(sizes, pixels_first), permuted(x.expr.strides(), pixels_first));
  };
  if (sizes.size() == 4 && std::ranges::all_of(operands, is_image))
    return strides_in_order(sizes, pixels_first);
  std::vector<Shape> layouts;
  for (const ExprOrNumber& x : operands)
    if (has_dimensions(x)) layouts.push_back(broadcast_strides(x.expr.sizes(), x.expr.strides(), sizes));
  return strides_like(sizes, layouts);
}

Expr cast(Expr x, DType dtype) {
  Builder& builder = x.builder();
  if (x.is_tensor() && x.dtype() == dtype && !x.is_number()) return x;
  if (const auto known = x.constant()) return builder.literal(*known, dtype);
  if (!x.is_tensor()) x = builder.primitive(Prim::number, {x.value()}, {x.dtype(), {}, {}});
  if (x.dtype() == dtype) return x;
  const ExprOrNumber operands[] = {x};
  return emit_pointwise(builder, Pointwise::cast, {x.value(), builder.constant(torch_code(dtype)).value()},
                        elementwise_type(operands, dtype));
}

Expr cast(Builder& builder, const ExprOrNumber& x, DType dtype) {
  return x.expr ? cast(x.expr, dtype) : builder.literal(x.number, dtype);
}

Expr apply(Pointwise op, std::span<const ExprOrNumber> operands) {
  Builder& builder = builder_of(operands);
  const Promotion promotion = row(op).promotion;
  DType dtype = result_dtype(operands);
  if (promotion == Promotion::floating && !is_floating(dtype)) dtype = builder.default_dtype;
  // Arithmetic on numbers alone is Python's.
  if (is_floating(dtype) && std::none_of(operands.begin(), operands.end(), is_tensor)) dtype = DType::f64;
  if (dtype == DType::boolean) op = on_bools(op);
  if (dtype == DType::boolean && promotion == Promotion::compare && !row(op).accepts(dtype))
    dtype = DType::u8;
  if (!row(op).accepts(dtype) || (op == Pointwise::philox && dtype != DType::i64))
    fail("is not defined for {} tensors", text_name(dtype));

  const DType working = compute_dtype(dtype);
  TensorType type = elementwise_type(operands, promotion == Promotion::compare ? DType::boolean : working);
  std::vector<SsaValue*> inputs;
  for (const ExprOrNumber& x : operands) {
    const bool precise = !has_dimensions(x) && keeps_numbers_precise(op);
    inputs.push_back(cast(cast(builder, x, precise ? working : dtype), working).value());
  }
  const Expr result = emit_pointwise(builder, op, inputs, std::move(type));
  return promotion == Promotion::compare ? result : cast(result, dtype);
}

Expr apply(Pointwise op, const ExprOrNumber& a, const ExprOrNumber& b) {
  const ExprOrNumber operands[] = {a, b};
  return apply(op, operands);
}

Expr where(Expr condition, const ExprOrNumber& a, const ExprOrNumber& b) {
  if (condition.dtype() != DType::boolean)
    fail("needs a Bool condition, but got {}", text_name(condition.dtype()));
  Builder& builder = condition.builder();
  const ExprOrNumber operands[] = {condition, a, b};
  const DType dtype = result_dtype(std::span(operands).subspan(1));
  TensorType type = elementwise_type(operands, dtype);
  return emit_pointwise(builder, Pointwise::where,
                        {cast(condition, DType::boolean).value(), cast(builder, a, dtype).value(),
                         cast(builder, b, dtype).value()},
                        std::move(type));
}

Expr apply_custom(const CustomOp& op, const std::vector<Expr>& given) {
  if (given.size() != op.arity)
    fail("needs {} operands for custom op '{}', but got {}", op.arity, op.name, given.size());
  const std::vector<ExprOrNumber> operands(given.begin(), given.end());
  Builder& builder = builder_of(operands);
  const DType dtype = is_floating(result_dtype(operands)) ? result_dtype(operands) : builder.default_dtype;
  TensorType type = elementwise_type(operands, compute_dtype(dtype));
  std::vector<SsaValue*> inputs;
  for (const Expr x : given) inputs.push_back(cast(cast(x, dtype), type.dtype).value());
  inputs.push_back(builder.constant(op.name).value());
  return cast(emit_pointwise(builder, Pointwise::custom, inputs, std::move(type)), dtype);
}

Expr checked(Expr x, Expr ok, const std::string& message) {
  Builder& builder = x.builder();
  const ExprOrNumber operands[] = {x, ok};
  return emit_pointwise(
      builder, Pointwise::check,
      {cast(x, x.dtype()).value(), cast(ok, DType::boolean).value(), builder.constant(message).value()},
      elementwise_type(operands, x.dtype()));
}

}  // namespace braze::detail
