#include <braze/ops.h>

#include "api/trace/trace.h"
#include "ir/base/shape.h"

namespace braze {
namespace {

constexpr std::nullopt_t none = std::nullopt;

/// Records an op at the place where its first operand was written.
template <class... Rest>
Expr call(const char* name, const Operand& first, const Rest&... rest) {
  return op({name, first.place()}, first, rest...);
}

DType or_default(std::optional<DType> dtype, Place place) {
  if (dtype) return *dtype;
  detail::api::Trace& trace = detail::api::Trace::current(place);
  return static_cast<DType>(trace.log().read(detail::api::Digest::of("default_dtype"), {}, place,
                                             [&] { return static_cast<int>(trace.use_default_dtype()); }));
}

/// The op on tensors wants one of them first.
Expr extreme(const char* of_tensors, const char* of_numbers, const Operand& a, const Operand& b) {
  if (a.expr().is_tensor()) return op({of_tensors, a.place()}, a, b);
  return op({b.expr().is_tensor() ? of_tensors : of_numbers, a.place()}, b, a);
}

/// `dims`, or all of them for an empty list, which some ops would take to mean none.
Ints or_all(const Ints& dims, const Operand& x) {
  return dims.items().empty() ? Ints(detail::all_dims(x.expr().rank(x.place())), x.place()) : dims;
}

Ints last_size(const Operand& x) { return {Operand(size(x, {-1, x.place()}), x.place())}; }

}  // namespace

Expr abs(const Operand& x) { return call("abs", x); }
Expr acos(const Operand& x) { return call("acos", x); }
Expr acosh(const Operand& x) { return call("acosh", x); }
Expr asin(const Operand& x) { return call("asin", x); }
Expr asinh(const Operand& x) { return call("asinh", x); }
Expr atan(const Operand& x) { return call("atan", x); }
Expr atanh(const Operand& x) { return call("atanh", x); }
Expr ceil(const Operand& x) { return call("ceil", x); }
Expr cos(const Operand& x) { return call("cos", x); }
Expr cosh(const Operand& x) { return call("cosh", x); }
Expr erf(const Operand& x) { return call("erf", x); }
Expr erfc(const Operand& x) { return call("erfc", x); }
Expr exp(const Operand& x) { return call("exp", x); }
Expr exp2(const Operand& x) { return call("exp2", x); }
Expr expm1(const Operand& x) { return call("expm1", x); }
Expr floor(const Operand& x) { return call("floor", x); }
Expr log(const Operand& x) { return call("log", x); }
Expr log10(const Operand& x) { return call("log10", x); }
Expr log1p(const Operand& x) { return call("log1p", x); }
Expr log2(const Operand& x) { return call("log2", x); }
Expr reciprocal(const Operand& x) { return call("reciprocal", x); }
Expr round(const Operand& x) { return call("round", x); }
Expr rsqrt(const Operand& x) { return call("rsqrt", x); }
Expr sign(const Operand& x) { return call("sign", x); }
Expr sin(const Operand& x) { return call("sin", x); }
Expr sinh(const Operand& x) { return call("sinh", x); }
Expr sqrt(const Operand& x) { return call("sqrt", x); }
Expr square(const Operand& x) { return call("square", x); }
Expr tan(const Operand& x) { return call("tan", x); }
Expr tanh(const Operand& x) { return call("tanh", x); }
Expr trunc(const Operand& x) { return call("trunc", x); }
Expr isfinite(const Operand& x) { return call("isfinite", x); }
Expr isinf(const Operand& x) { return call("isinf", x); }
Expr isnan(const Operand& x) { return call("isnan", x); }
Expr atan2(const Operand& a, const Operand& b) { return call("atan2", a, b); }
Expr hypot(const Operand& a, const Operand& b) { return call("hypot", a, b); }
Expr fmod(const Operand& a, const Operand& b) { return call("fmod", a, b); }
Expr remainder(const Operand& a, const Operand& b) { return call("remainder", a, b); }
Expr floor_divide(const Operand& a, const Operand& b) { return call("floor_divide", a, b); }
Expr pow(const Operand& a, const Operand& b) { return call("pow", a, b); }
Expr maximum(const Operand& a, const Operand& b) { return extreme("maximum", "prim::max", a, b); }
Expr minimum(const Operand& a, const Operand& b) { return extreme("minimum", "prim::min", a, b); }
Expr clamp(const Operand& x, const Operand& low, const Operand& high) { return call("clamp", x, low, high); }
Expr where(const Operand& condition, const Operand& a, const Operand& b) {
  return call("where", condition, a, b);
}
Expr lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return call("lerp", start, end, weight);
}
Expr masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  return call("masked_fill", x, mask, value);
}
Expr cast(const Operand& x, DType dtype) { return call("to", x, dtype); }

Expr relu(const Operand& x) { return call("relu", x); }
Expr sigmoid(const Operand& x) { return call("sigmoid", x); }
Expr silu(const Operand& x) { return call("silu", x); }
Expr mish(const Operand& x) { return call("mish", x); }
Expr softplus(const Operand& x) { return call("softplus", x); }
Expr elu(const Operand& x) { return call("elu", x); }
Expr hardswish(const Operand& x) { return call("hardswish", x); }
Expr log_sigmoid(const Operand& x) { return call("log_sigmoid", x); }
Expr gelu(const Operand& x, const std::string& approximate) { return call("gelu", x, approximate); }
Expr leaky_relu(const Operand& x, const Operand& slope) { return call("leaky_relu", x, slope); }
Expr softmax(const Operand& x, const Operand& dim) { return call("softmax", x, dim); }
Expr log_softmax(const Operand& x, const Operand& dim) { return call("log_softmax", x, dim); }
Expr dropout(const Operand& x, const Operand& p, const Operand& train) {
  return call("dropout", x, p, train);
}

Expr sum(const Operand& x, const Ints& dims, bool keepdim) { return call("sum", x, dims, keepdim); }
Expr mean(const Operand& x, const Ints& dims, bool keepdim) { return call("mean", x, dims, keepdim); }
Expr amax(const Operand& x, const Ints& dims, bool keepdim) { return call("amax", x, dims, keepdim); }
Expr amin(const Operand& x, const Ints& dims, bool keepdim) { return call("amin", x, dims, keepdim); }
Expr prod(const Operand& x, const Ints& dims, bool keepdim) {
  return call("prod", x, or_all(dims, x), keepdim);
}
Expr any(const Operand& x, const Ints& dims, bool keepdim) {
  return call("any", x, or_all(dims, x), keepdim);
}
Expr all(const Operand& x, const Ints& dims, bool keepdim) {
  return call("all", x, or_all(dims, x), keepdim);
}
Expr logsumexp(const Operand& x, const Ints& dims, bool keepdim) {
  return call("logsumexp", x, or_all(dims, x), keepdim);
}
Expr var(const Operand& x, const Ints& dims, bool keepdim, double correction) {
  return call("var", x, dims, correction, keepdim);
}
Expr norm(const Operand& x, const Ints& dims, bool keepdim) {
  return call("linalg_vector_norm", x, 2, dims, keepdim);
}
Expr argmax(const Operand& x, const Operand& dim, bool keepdim) { return call("argmax", x, dim, keepdim); }
Expr argmin(const Operand& x, const Operand& dim, bool keepdim) { return call("argmin", x, dim, keepdim); }
Expr cumsum(const Operand& x, const Operand& dim) { return call("cumsum", x, dim); }

Expr size(const Operand& x, const Operand& dim) { return call("size", x, dim); }
Expr reshape(const Operand& x, const Ints& sizes) { return call("reshape", x, sizes); }
Expr expand(const Operand& x, const Ints& sizes) { return call("expand", x, sizes); }
Expr permute(const Operand& x, const Ints& dims) { return call("permute", x, dims); }
Expr transpose(const Operand& x, const Operand& dim0, const Operand& dim1) {
  return call("transpose", x, dim0, dim1);
}
Expr flatten(const Operand& x, const Operand& first, const Operand& last) {
  return call("flatten", x, first, last);
}
Expr squeeze(const Operand& x, const Ints& dims) { return call("squeeze", x, dims); }
Expr unsqueeze(const Operand& x, const Operand& dim) { return call("unsqueeze", x, dim); }
Expr select(const Operand& x, const Operand& dim, const Operand& index) {
  return call("select", x, dim, index);
}
Expr slice(const Operand& x, const Operand& dim, const Operand& start, const Operand& end,
           const Operand& step) {
  return call("slice", x, dim, start, end, step);
}
std::vector<Expr> chunk(const Operand& x, const Operand& chunks, const Operand& dim) {
  return call("chunk", x, chunks, dim).items(x.place());
}
std::vector<Expr> split(const Operand& x, const Operand& length, const Operand& dim) {
  return call("split", x, length, dim).items(x.place());
}
std::vector<Expr> unbind(const Operand& x, const Operand& dim) {
  return call("unbind", x, dim).items(x.place());
}

Expr cat(const std::vector<Expr>& tensors, const Operand& dim, Place place) {
  return op({"cat", place}, tensors, dim);
}
Expr stack(const std::vector<Expr>& tensors, const Operand& dim, Place place) {
  return op({"stack", place}, tensors, dim);
}
Expr flip(const Operand& x, const Ints& dims) { return call("flip", x, dims); }
Expr roll(const Operand& x, const Ints& shifts, const Ints& dims) { return call("roll", x, shifts, dims); }
Expr pad(const Operand& x, const Ints& widths, const Operand& value) {
  return call("constant_pad_nd", x, widths, value);
}
Expr tril(const Operand& x, const Operand& diagonal) { return call("tril", x, diagonal); }
Expr triu(const Operand& x, const Operand& diagonal) { return call("triu", x, diagonal); }
Expr clone(const Operand& x) { return call("clone", x); }
Expr detach(const Operand& x) { return call("detach", x); }
Expr assign(const Operand& destination, const Operand& source) { return call("copy_", destination, source); }

Expr index_select(const Operand& x, const Operand& dim, const Operand& index) {
  return call("index_select", x, dim, index);
}
Expr gather(const Operand& x, const Operand& dim, const Operand& index) {
  return call("gather", x, dim, index);
}
Expr index_add(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return call("index_add", x, dim, index, source);
}
Expr scatter(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return call("scatter", x, dim, index, source);
}
Expr scatter_add(const Operand& x, const Operand& dim, const Operand& index, const Operand& source) {
  return call("scatter_add", x, dim, index, source);
}
Expr embedding(const Operand& weight, const Operand& index) { return call("embedding", weight, index); }
Expr one_hot(const Operand& index, const Operand& classes) { return call("one_hot", index, classes); }

Expr matmul(const Operand& a, const Operand& b) { return call("matmul", a, b); }
Expr dot(const Operand& a, const Operand& b) { return call("dot", a, b); }
Expr outer(const Operand& a, const Operand& b) { return call("outer", a, b); }
Expr einsum(const std::string& equation, const std::vector<Expr>& tensors, Place place) {
  return op({"einsum", place}, equation, tensors);
}
Expr linear(const Operand& x, const Operand& weight, const Operand& bias) {
  return call("linear", x, weight, bias);
}
Expr layer_norm(const Operand& x, const Operand& weight, const Operand& bias, const Operand& eps) {
  return call("layer_norm", x, last_size(x), weight, bias, eps);
}
Expr rms_norm(const Operand& x, const Operand& weight, const Operand& eps) {
  return call("rms_norm", x, last_size(x), weight, eps);
}
Expr conv2d(const Operand& x, const Operand& weight, const Operand& bias, const Ints& stride,
            const Ints& padding, const Ints& dilation, const Operand& groups) {
  return call("conv2d", x, weight, bias, stride, padding, dilation, groups);
}
Expr max_pool2d(const Operand& x, const Ints& window, const Ints& stride, const Ints& padding) {
  return call("max_pool2d", x, window, stride, padding);
}
Expr avg_pool2d(const Operand& x, const Ints& window, const Ints& stride, const Ints& padding) {
  return call("avg_pool2d", x, window, stride, padding);
}
Expr scaled_dot_product_attention(const Operand& query, const Operand& key, const Operand& value,
                                  const Operand& mask, bool is_causal) {
  return call("scaled_dot_product_attention", query, key, value, mask, 0.0, is_causal);
}
Expr mse_loss(const Operand& x, const Operand& target) { return call("mse_loss", x, target); }
Expr cross_entropy(const Operand& logits, const Operand& target) {
  return call("cross_entropy_loss", logits, target);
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
Expr arange(const Operand& count, DType dtype) { return call("arange", count, dtype, none, none, none); }
Expr eye(const Operand& count, std::optional<DType> dtype) {
  return call("eye", count, or_default(dtype, count.place()), none, none, none);
}
Expr zeros_like(const Operand& x) { return call("zeros_like", x); }
Expr ones_like(const Operand& x) { return call("ones_like", x); }
Expr rand_like(const Operand& x) { return call("rand_like", x); }
Expr randn_like(const Operand& x) { return call("randn_like", x); }

}  // namespace braze
