#include <braze/ops.h>

#include "api/trace/trace.h"
#include "ir/base/shape.h"

namespace braze {
namespace {

constexpr std::nullopt_t none = std::nullopt;

/// The op on tensors wants one of them first.
DType or_default(std::optional<DType> dtype, Place place) {
  if (dtype) return *dtype;
  detail::api::Trace& trace = detail::api::Trace::current(place);
  return static_cast<DType>(trace.log().read(detail::api::Digest::of("default_dtype"), {}, place,
                                             [&] { return static_cast<int>(trace.use_default_dtype()); }));
}

Expr extreme(const char* of_tensors, const char* of_numbers, const Operand& a, const Operand& b) {
  if (a.expr().is_tensor()) return op({of_tensors, a.place()}, a, b);
  return op({b.expr().is_tensor() ? of_tensors : of_numbers, a.place()}, b, a);
}

/// For the ops to which an empty list means no dimension.
Ints or_all(const Ints& dims, const Operand& x) {
  return dims.items().empty() ? Ints(detail::all_dims(x.expr().rank(x.place())), x.place()) : dims;
}

Ints last_size(const Operand& x) { return {Operand(size(x, {-1, x.place()}), x.place())}; }

}  // namespace

Expr abs(const Operand& x) { return op({"abs", x.place()}, x); }
Expr acos(const Operand& x) { return op({"acos", x.place()}, x); }
Expr acosh(const Operand& x) { return op({"acosh", x.place()}, x); }
Expr asin(const Operand& x) { return op({"asin", x.place()}, x); }
Expr asinh(const Operand& x) { return op({"asinh", x.place()}, x); }
Expr atan(const Operand& x) { return op({"atan", x.place()}, x); }
Expr atanh(const Operand& x) { return op({"atanh", x.place()}, x); }
Expr ceil(const Operand& x) { return op({"ceil", x.place()}, x); }
Expr cos(const Operand& x) { return op({"cos", x.place()}, x); }
Expr cosh(const Operand& x) { return op({"cosh", x.place()}, x); }
Expr erf(const Operand& x) { return op({"erf", x.place()}, x); }
Expr erfc(const Operand& x) { return op({"erfc", x.place()}, x); }
Expr exp(const Operand& x) { return op({"exp", x.place()}, x); }
Expr exp2(const Operand& x) { return op({"exp2", x.place()}, x); }
Expr expm1(const Operand& x) { return op({"expm1", x.place()}, x); }
Expr floor(const Operand& x) { return op({"floor", x.place()}, x); }
Expr log(const Operand& x) { return op({"log", x.place()}, x); }
Expr log10(const Operand& x) { return op({"log10", x.place()}, x); }
Expr log1p(const Operand& x) { return op({"log1p", x.place()}, x); }
Expr log2(const Operand& x) { return op({"log2", x.place()}, x); }
Expr reciprocal(const Operand& x) { return op({"reciprocal", x.place()}, x); }
Expr round(const Operand& x) { return op({"round", x.place()}, x); }
Expr rsqrt(const Operand& x) { return op({"rsqrt", x.place()}, x); }
Expr sign(const Operand& x) { return op({"sign", x.place()}, x); }
Expr sin(const Operand& x) { return op({"sin", x.place()}, x); }
Expr sinh(const Operand& x) { return op({"sinh", x.place()}, x); }
Expr sqrt(const Operand& x) { return op({"sqrt", x.place()}, x); }
Expr square(const Operand& x) { return op({"square", x.place()}, x); }
Expr tan(const Operand& x) { return op({"tan", x.place()}, x); }
Expr tanh(const Operand& x) { return op({"tanh", x.place()}, x); }
Expr trunc(const Operand& x) { return op({"trunc", x.place()}, x); }
Expr isfinite(const Operand& x) { return op({"isfinite", x.place()}, x); }
Expr isinf(const Operand& x) { return op({"isinf", x.place()}, x); }
Expr isnan(const Operand& x) { return op({"isnan", x.place()}, x); }
Expr atan2(const Operand& a, const Operand& b) { return op({"atan2", a.place()}, a, b); }
Expr hypot(const Operand& a, const Operand& b) { return op({"hypot", a.place()}, a, b); }
Expr fmod(const Operand& a, const Operand& b) { return op({"fmod", a.place()}, a, b); }
Expr remainder(const Operand& a, const Operand& b) { return op({"remainder", a.place()}, a, b); }
Expr floor_divide(const Operand& a, const Operand& b) { return op({"floor_divide", a.place()}, a, b); }
Expr pow(const Operand& a, const Operand& b) { return op({"pow", a.place()}, a, b); }
Expr maximum(const Operand& a, const Operand& b) { return extreme("maximum", "prim::max", a, b); }
Expr minimum(const Operand& a, const Operand& b) { return extreme("minimum", "prim::min", a, b); }
Expr clamp(const Operand& x, const Operand& low, const Operand& high) {
  return op({"clamp", x.place()}, x, low, high);
}
Expr where(const Operand& condition, const Operand& a, const Operand& b) {
  return op({"where", condition.place()}, condition, a, b);
}
Expr lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return op({"lerp", start.place()}, start, end, weight);
}
Expr masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  return op({"masked_fill", x.place()}, x, mask, value);
}
Expr cast(const Operand& x, DType dtype) { return op({"to", x.place()}, x, dtype); }

Expr relu(const Operand& x) { return op({"relu", x.place()}, x); }
Expr sigmoid(const Operand& x) { return op({"sigmoid", x.place()}, x); }
Expr silu(const Operand& x) { return op({"silu", x.place()}, x); }
Expr mish(const Operand& x) { return op({"mish", x.place()}, x); }
Expr softplus(const Operand& x) { return op({"softplus", x.place()}, x); }
Expr elu(const Operand& x) { return op({"elu", x.place()}, x); }
Expr hardswish(const Operand& x) { return op({"hardswish", x.place()}, x); }
Expr log_sigmoid(const Operand& x) { return op({"log_sigmoid", x.place()}, x); }
Expr gelu(const Operand& x, const std::string& approximate) {
  return op({"gelu", x.place()}, x, approximate);
}
Expr leaky_relu(const Operand& x, const Operand& slope) { return op({"leaky_relu", x.place()}, x, slope); }
Expr softmax(const Operand& x, const Operand& dim) { return op({"softmax", x.place()}, x, dim); }
Expr log_softmax(const Operand& x, const Operand& dim) { return op({"log_softmax", x.place()}, x, dim); }
Expr dropout(const Operand& x, const Operand& p, const Operand& train) {
  return op({"dropout", x.place()}, x, p, train);
}

Expr sum(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"sum", x.place()}, x, dims, keepdim);
}
Expr mean(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"mean", x.place()}, x, dims, keepdim);
}
Expr amax(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"amax", x.place()}, x, dims, keepdim);
}
Expr amin(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"amin", x.place()}, x, dims, keepdim);
}
Expr prod(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"prod", x.place()}, x, or_all(dims, x), keepdim);
}
Expr any(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"any", x.place()}, x, or_all(dims, x), keepdim);
}
Expr all(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"all", x.place()}, x, or_all(dims, x), keepdim);
}
Expr logsumexp(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"logsumexp", x.place()}, x, or_all(dims, x), keepdim);
}
Expr var(const Operand& x, const Ints& dims, bool keepdim, double correction) {
  return op({"var", x.place()}, x, dims, correction, keepdim);
}
Expr norm(const Operand& x, const Ints& dims, bool keepdim) {
  return op({"linalg_vector_norm", x.place()}, x, 2, dims, keepdim);
}
Expr argmax(const Operand& x, const Operand& dim, bool keepdim) {
  return op({"argmax", x.place()}, x, dim, keepdim);
}
Expr argmin(const Operand& x, const Operand& dim, bool keepdim) {
  return op({"argmin", x.place()}, x, dim, keepdim);
}
Expr cumsum(const Operand& x, const Operand& dim) { return op({"cumsum", x.place()}, x, dim); }

Expr size(const Operand& x, const Operand& dim) { return op({"size", x.place()}, x, dim); }
Expr reshape(const Operand& x, const Ints& sizes) { return op({"reshape", x.place()}, x, sizes); }
Expr expand(const Operand& x, const Ints& sizes) { return op({"expand", x.place()}, x, sizes); }
Expr permute(const Operand& x, const Ints& dims) { return op({"permute", x.place()}, x, dims); }
Expr transpose(const Operand& x, const Operand& dim0, const Operand& dim1) {
  return op({"transpose", x.place()}, x, dim0, dim1);
}
Expr flatten(const Operand& x, const Operand& first, const Operand& last) {
  return op({"flatten", x.place()}, x, first, last);
}
Expr squeeze(const Operand& x, const Ints& dims) { return op({"squeeze", x.place()}, x, dims); }
Expr unsqueeze(const Operand& x, const Operand& dim) { return op({"unsqueeze", x.place()}, x, dim); }
Expr select(const Operand& x, const Operand& dim, const Operand& index) {
  return op({"select", x.place()}, x, dim, index);
}
Expr slice(const Operand& x, const Operand& dim, const Operand& start, const Operand& end,
           const Operand& step) {
  return op({"slice", x.place()}, x, dim, start, end, step);
}
std::vector<Expr> chunk(const Operand& x, const Operand& chunks, const Operand& dim) {
  return op({"chunk", x.place()}, x, chunks, dim).items(x.place());
}
std::vector<Expr> split(const Operand& x, const Operand& length, const Operand& dim) {
  return op({"split", x.place()}, x, length, dim).items(x.place());
}
std::vector<Expr> unbind(const Operand& x, const Operand& dim) {
  return op({"unbind", x.place()}, x, dim).items(x.place());
}

Expr cat(const std::vector<Expr>& tensors, const Operand& dim, Place place) {
  return op({"cat", place}, tensors, dim);
}
Expr stack(const std::vector<Expr>& tensors, const Operand& dim, Place place) {
  return op({"stack", place}, tensors, dim);
}
Expr flip(const Operand& x, const Ints& dims) { return op({"flip", x.place()}, x, dims); }
Expr roll(const Operand& x, const Ints& shifts, const Ints& dims) {
  return op({"roll", x.place()}, x, shifts, dims);
}
Expr pad(const Operand& x, const Ints& widths, const Operand& value) {
  return op({"constant_pad_nd", x.place()}, x, widths, value);
}
Expr tril(const Operand& x, const Operand& diagonal) { return op({"tril", x.place()}, x, diagonal); }
Expr triu(const Operand& x, const Operand& diagonal) { return op({"triu", x.place()}, x, diagonal); }
Expr clone(const Operand& x) { return op({"clone", x.place()}, x); }
Expr detach(const Operand& x) { return op({"detach", x.place()}, x); }
Expr assign(const Operand& destination, const Operand& source) {
  return op({"copy_", destination.place()}, destination, source);
}

Expr index_select(const Operand& x, const Operand& dim, const Operand& index) {
  return op({"index_select", x.place()}, x, dim, index);
}
Expr gather(const Operand& x, const Operand& dim, const Operand& index) {
  return op({"gather", x.place()}, x, dim, index);
}
Expr index_add(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return op({"index_add", x.place()}, x, dim, index, source);
}
Expr scatter(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return op({"scatter", x.place()}, x, dim, index, source);
}
Expr scatter_add(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return op({"scatter_add", x.place()}, x, dim, index, source);
}
Expr embedding(const Operand& weight, const Operand& index) {
  return op({"embedding", weight.place()}, weight, index);
}
Expr one_hot(const Operand& index, const Operand& classes) {
  return op({"one_hot", index.place()}, index, classes);
}

Expr matmul(const Operand& a, const Operand& b) { return op({"matmul", a.place()}, a, b); }
Expr dot(const Operand& a, const Operand& b) { return op({"dot", a.place()}, a, b); }
Expr outer(const Operand& a, const Operand& b) { return op({"outer", a.place()}, a, b); }
Expr einsum(const std::string& equation, const std::vector<Expr>& tensors, Place place) {
  return op({"einsum", place}, equation, tensors);
}
Expr linear(const Operand& x, const Operand& weight, const Operand& bias) {
  return op({"linear", x.place()}, x, weight, bias);
}
Expr layer_norm(const Operand& x, const Operand& weight, const Operand& bias, const Operand& eps) {
  return op({"layer_norm", x.place()}, x, last_size(x), weight, bias, eps);
}
Expr rms_norm(const Operand& x, const Operand& weight, const Operand& eps) {
  return op({"rms_norm", x.place()}, x, last_size(x), weight, eps);
}
Expr conv2d(const Operand& x, const Operand& weight, const Operand& bias, const Ints& stride,
            const Ints& padding, const Ints& dilation, const Operand& groups) {
  return op({"conv2d", x.place()}, x, weight, bias, stride, padding, dilation, groups);
}
Expr max_pool2d(const Operand& x, const Ints& window, const Ints& stride, const Ints& padding) {
  return op({"max_pool2d", x.place()}, x, window, stride, padding);
}
Expr avg_pool2d(const Operand& x, const Ints& window, const Ints& stride, const Ints& padding) {
  return op({"avg_pool2d", x.place()}, x, window, stride, padding);
}
Expr scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                  const Operand& mask, bool is_causal) {
  return op({"scaled_dot_product_attention", query.place()}, query, key, value, mask, 0.0, is_causal);
}
Expr mse_loss(const Operand& x, const Operand& target) { return op({"mse_loss", x.place()}, x, target); }
Expr cross_entropy(const Operand& logits, const Operand& target) {
  return op({"cross_entropy_loss", logits.place()}, logits, target);
}

Expr zeros(const Ints& sizes, std::optional<DType> dtype, Place place) {
  return op({"zeros", place}, sizes, or_default(dtype, place));
}
Expr ones(const Ints& sizes, std::optional<DType> dtype, Place place) {
  return op({"ones", place}, sizes, or_default(dtype, place));
}
Expr rand(const Ints& sizes, std::optional<DType> dtype, Place place) {
  return op({"rand", place}, sizes, or_default(dtype, place));
}
Expr randn(const Ints& sizes, std::optional<DType> dtype, Place place) {
  return op({"randn", place}, sizes, or_default(dtype, place));
}
Expr full(const Ints& sizes, const Operand& value, std::optional<DType> dtype, Place place) {
  return op({"full", place}, sizes, value, or_default(dtype, place));
}
Expr arange(const Operand& count, DType dtype) {
  return op({"arange", count.place()}, count, dtype, none, none, none);
}
Expr eye(const Operand& count, std::optional<DType> dtype) {
  return op({"eye", count.place()}, count, or_default(dtype, count.place()), none, none, none);
}
Expr zeros_like(const Operand& x) { return op({"zeros_like", x.place()}, x); }
Expr ones_like(const Operand& x) { return op({"ones_like", x.place()}, x); }
Expr rand_like(const Operand& x) { return op({"rand_like", x.place()}, x); }
Expr randn_like(const Operand& x) { return op({"randn_like", x.place()}, x); }

}  // namespace braze
