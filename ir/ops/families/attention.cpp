// Attention: two products around a softmax. Halves are rounded once, at the end.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

/// A softmax that gives zeros, with no gradient, where every element is minus infinity.
Expr safe_softmax(Expr x, int64_t dim) {
  if (x.numel() == 0) return x;
  const Expr greatest = detach(amax(x, {dim}, true)), is_hidden = greatest == -HUGE_VAL;
  const Expr exponential = exp(x - where(is_hidden, 0, greatest));
  return exponential * (1 / where(is_hidden, 1, sum(exponential, {dim}, true)));
}

/// Repeats each head of a key or a value for the query heads that share it.
Expr shared_heads(Expr x, Expr query) {
  if (x.rank() < 3 || query.rank() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0)
    fail("cannot share the heads of {} among those of {}", x, query);
  const int64_t dim = x.rank() - 3, heads = query.size(-3);
  const Shape repeated = spliced(x.sizes(), dim + 1, 0, {heads / x.size(dim)});
  return reshape(expand(unsqueeze(x, -3), repeated), with_size(x.sizes(), dim, heads));
}

Expr masked(Expr scores, Expr mask) {
  if (broadcast_sizes(mask.sizes(), scores.sizes()) != scores.sizes() || is_integer(mask.dtype()))
    fail("cannot mask scores of sizes {} with {}", to_string(scores.sizes()), mask);
  if (is_floating(mask.dtype())) return scores + cast(mask, scores.dtype());
  return scores + where(mask, scores.builder().literal(0, scores.dtype()), -HUGE_VAL);
}

Expr attention(Expr query, Expr key, Expr value, Expr mask, double dropout, bool is_causal,
               std::optional<double> scale, bool groups_queries) {
  require_domain(query.dtype(), floats);
  require_same_dtype(query, key);
  require_same_dtype(query, value);
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2))
    fail("cannot attend with a query {}, a key {} and a value {}", query, key, value);
  if (groups_queries) {
    key = shared_heads(key, query);
    value = shared_heads(value, query);
  }
  const Expr wide = widened(query);
  const double factor = scale.value_or(1 / std::sqrt(std::max(1.0, static_cast<double>(query.size(-1)))));
  Expr scores = call("aten::matmul", wide, transpose(widened(key), -1, -2)) * parameter_like(wide, factor);
  if (mask) scores = masked(scores, mask);
  if (is_causal) scores = where(positions(scores, -1) <= positions(scores, -2), scores, -HUGE_VAL);
  Expr weights = safe_softmax(scores, -1);
  if (dropout != 0) weights = call("aten::dropout", weights, dropout, true);
  const Expr result = cast(call("aten::matmul", weights, widened(value)), query.dtype());
  // PyTorch's fused kernels give the query's layout, and exported graphs view the result accordingly.
  const bool is_fused = query.rank() == 4 && result.sizes() == query.sizes() && query.strides().back() == 1;
  return is_fused ? laid_out(result, dense_strides(query.type())) : contiguous(result);
}

/// What torch.nn.MultiheadAttention calls in inference, with its arguments by name: the result, and the
/// weights of each head. Here a mask is true where attention is not allowed.
std::vector<Expr> multi_head(const Args& args, const std::array<Expr, 3>& inputs) {
  const auto width = args.find<int64_t>("embed_dim");
  // Each op has one of the two names.
  const int64_t heads = args.find<int64_t>("num_head") + args.find<int64_t>("num_heads");
  if (heads < 1 || width < 1 || width % heads != 0)
    fail("cannot divide a width of {} among {} heads", width, heads);
  const Expr weight = args.find<Expr>("qkv_weight"), bias = args.find<Expr>("qkv_bias");
  const auto project = [&](int64_t i) {
    require_rank(inputs[i], 3, "the query, key and value");
    const auto part = [&](Expr all) { return slice(all, 0, i * width, (i + 1) * width); };
    const Expr x = call("aten::linear", inputs[i], part(weight), part(bias));
    return transpose(reshape(widened(x), {x.size(0), x.size(1), heads, width / heads}), 1, 2);
  };
  const Expr query = project(0), key = project(1), value = project(2);
  const double factor = 1 / std::sqrt(static_cast<double>(query.size(-1)));
  Expr scores = call("aten::matmul", query, transpose(key, -1, -2)) * parameter_like(query, factor);
  if (Expr mask = args.find<Expr>("mask")) {
    const bool hides_keys = mask.rank() == 2 && args.find<std::optional<int64_t>>("mask_type") == 1;
    if (hides_keys) mask = reshape(mask, {mask.size(0), 1, 1, mask.size(1)});
    scores = masked(scores, mask == 0);
  }
  const Expr weights = call("aten::softmax", scores, -1);
  const Expr merged =
      reshape(transpose(call("aten::matmul", weights, value), 1, 2), {query.size(0), query.size(2), width});
  const DType dtype = inputs[0].dtype();
  const Expr output_weight = args.find<Expr>("proj_weight"), output_bias = args.find<Expr>("proj_bias");
  return {call("aten::linear", cast(merged, dtype), output_weight, output_bias), cast(weights, dtype)};
}

Results native_multi_head(const Args& args) {
  std::vector<Expr> results = multi_head(args, {args[0], args[1], args[2]});
  if (!args.find<bool>("need_weights"))
    results[1] = full(args.builder(), {0}, 0, results[0].dtype());
  else if (args.find<bool>("average_attn_weights"))
    results[1] = mean(results[1], {1}, false);
  return results;
}

/// What torch.nn.TransformerEncoderLayer calls in inference.
Expr encoder_layer(const Args& args) {
  const auto parameter = [&](std::string_view name, int i) {
    return args.find<Expr>(fmt::format("{}_{}", name, i));
  };
  const auto attend = [&](Expr x) { return multi_head(args, {x, x, x})[0]; };
  const auto feed_forward = [&](Expr x) {
    x = call("aten::linear", x, parameter("ffn_weight", 1), parameter("ffn_bias", 1));
    x = call(args.find<bool>("use_gelu") ? "aten::gelu" : "aten::relu", x);
    return call("aten::linear", x, parameter("ffn_weight", 2), parameter("ffn_bias", 2));
  };
  const auto block = [&](Expr x, int i, const auto& body) {
    const auto normalise = [&](Expr y) {
      return call("aten::layer_norm", y, Shape{y.size(-1)}, parameter("norm_weight", i),
                  parameter("norm_bias", i), args.find<Expr>("eps"));
    };
    return args.find<bool>("norm_first") ? x + body(normalise(x)) : normalise(x + body(x));
  };
  return block(block(args[0], 1, attend), 2, feed_forward);
}

}  // namespace

void add_attention(Registry& table) {
  table.random(
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
      "float dropout_p=0.0, bool is_causal=False, float? scale=None, bool enable_gqa=False)",
      attention, Effect::fresh);
  constexpr std::string_view heads =
      "Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias";
  table.op(
      fmt::format("aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, "
                  "int num_head, {}, "
                  "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, "
                  "int? mask_type=None) -> (Tensor, Tensor)",
                  heads),
      native_multi_head);
  table.op(fmt::format("aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, {}, "
                       "bool use_gelu, bool norm_first, "
                       "Scalar eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, "
                       "Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, "
                       "Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None)",
                       heads),
           encoder_layer);
  table.op("aten::_safe_softmax(Tensor self, int dim, int? dtype=None)",
           [](Expr input, int64_t dim, std::optional<DType> dtype) {
             input = cast_if(input, dtype);
             return contiguous(cast(safe_softmax(floating_input(input), dim), input.dtype()));
           });
}

}  // namespace braze::detail
