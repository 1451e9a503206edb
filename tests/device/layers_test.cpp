// Convolution, pooling, resizing and attention on every back end.

#include <cmath>

#include "runtime/compile/executor.h"
#include "runtime/cpu/onednn.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"
#include "tests/support/skip.h"

namespace braze::detail::test {
namespace {

using testing::tensor_of;

std::shared_ptr<const Graph> layer_for(const Data& arguments, std::string_view body) {
  return graph_for(arguments, body, "%x, %w, %b, %v");
}

/// The reference evaluator and every device give these results.
void check_results(std::string_view body, const Data& arguments, const Data& expected) {
  INFO(body);
  const auto graph = layer_for(arguments, body);
  CHECK_NOTHROW(
      testing::assert_close(Datum::tuple(interpret(*graph, arguments).results), Datum::tuple(expected)));
  CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.gradients = false, .devices = devices()}));
}

TEST_CASE("layers give the values of their definitions") {
  const Tensor ramp = tensor_of({1, 1, 4}, {1, 2, 3, 4}), taps = tensor_of({1, 1, 2}, {1, 10});
  const auto row = [](const std::vector<double>& values, DType dtype = DType::f32) {
    return tensor_of({1, 1, std::ssize(values)}, values, dtype);
  };
  check_results("return conv1d(x, w, None, 2, 1), conv1d(x, w, None, 1, \"same\", 3)", {ramp, taps},
                {row({10, 32, 4}), row({30, 41, 2, 3})});
  check_results("return conv_transpose1d(x, w, None, 3, 1, 2)", {ramp, taps},
                {row({10, 0, 2, 20, 0, 3, 30, 0, 4, 40, 0})});
  check_results("return avg_pool1d(x, 3, 2, 1, true, true), avg_pool1d(x, 3, 2, 1, true, false)", {ramp},
                {row({1, 3, 2}), row({1.5, 3, 4})});
  check_results("return adaptive_avg_pool1d(x, 3), upsample_nearest1d(x, [6])", {ramp},
                {row({1.5, 2.5, 3.5}), row({1, 1, 2, 3, 3, 4})});
  check_results("return upsample_linear1d(x, [4], false), upsample_linear1d(x, [3], true)", {row({0, 8})},
                {row({0, 2, 6, 8}), row({0, 4, 8})});
  // The first of equal elements, the last NaN, and never the padding.
  check_results("m, i = max_pool1d_with_indices(x, 2, 2, 1); return m, i", {row({-HUGE_VAL, 5, 5, NAN, NAN})},
                {row({-HUGE_VAL, 5, NAN}), row({0, 1, 4}, DType::i64)});
  // A row that is all masked attends to nothing.
  check_results(
      "return scaled_dot_product_attention(x, x, w, b)",
      {tensor_of({2, 1}, {0, 0}), tensor_of({2, 1}, {2, 4}), tensor_of({2, 2}, {1, 1, 0, 0}, DType::boolean)},
      {tensor_of({2, 1}, {3, 0})});
}

TEST_CASE("small layers give the values of their definitions") {
  const Tensor x = tensor_of({1, 4, 1}, {1, 2, 4, 8});
  check_results("return diff(x, 2, 1, x), repeat_interleave(x, 2), channel_shuffle(x, 2)", {x},
                {tensor_of({1, 6, 1}, {1, 2, -11, 8, 1, 2}), tensor_of({8}, {1, 1, 2, 2, 4, 4, 8, 8}),
                 tensor_of({1, 4, 1}, {1, 4, 2, 8})});
  check_results("return pixel_shuffle(x, 2), im2col(view(x, [1, 2, 2]), [2, 1], 1, 0, [1, 2])",
                {tensor_of({4, 1, 1}, {1, 2, 4, 8})},
                {tensor_of({1, 2, 2}, {1, 2, 4, 8}), tensor_of({2, 1}, {1, 4})});
  check_results("return cumprod(x, -1)", {tensor_of({6}, {2, -1, 3, 0.5, 4, 0})},
                {tensor_of({6}, {2, -2, -6, -3, -12, 0})});
  // Each direction keeps x + 2 h.
  check_results("y, h = rnn_relu(x, w, [b, v, b, v], false, 1, 0.0, false, true, true); return y, h",
                {x, tensor_of({2, 1, 1}, {0, 1}), tensor_of({1, 1}, {1}), tensor_of({1, 1}, {2})},
                {tensor_of({1, 4, 2}, {1, 101, 4, 50, 12, 24, 32, 10}), tensor_of({2, 1, 1}, {32, 101})});

  const auto sigmoid = [](double t) { return 1 / (1 + std::exp(-t)); };
  const auto one = [](double value) { return tensor_of({1, 1}, {value}); };
  const Tensor gates = tensor_of({4, 1}, {0.1, 0.2, 0.3, 0.4});
  const double memory = sigmoid(0.6) * 2 + sigmoid(0.3) * std::tanh(0.9),
               fresh = std::tanh(0.3 + sigmoid(0.3) * 0.6);
  check_results(
      "h, c = lstm_cell(x, [w, w], b, b); three = slice(b, 0, 0, 3, 1); return h, c, gru_cell(x, w, three, "
      "three)",
      {one(1), one(2), gates},
      {one(sigmoid(1.2) * std::tanh(memory)), one(memory), one((2 - fresh) * sigmoid(0.6) + fresh)});
}

TEST_CASE("channels stay last through a slice and a cat, so the result has PyTorch's views") {
  check_results(
      "y = slice(permute(x, [0, 3, 1, 2]), 1, 0, 2, 1); z = upsample_nearest2d(y, [1, 2]);"
      "return view(permute(cat([z, y], 1), [0, 2, 3, 1]), [8])",
      {tensor_of({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6})}, {tensor_of({8}, {1, 2, 1, 2, 4, 5, 4, 5})});
}

TEST_CASE("multi-head attention is attention on each head") {
  const Data arguments = tensors("f32[2,3,4] f32[12,4] f32[12]");
  const std::string start = "pw = slice(w, 0, 0, 4, 1); pb = slice(b, 0, 0, 4, 1);";
  const auto fused = layer_for(
      arguments, start + "y, a = _native_multi_head_attention(x, x, x, 4, 2, w, b, pw, pb); return y");
  const auto spelled_out = layer_for(
      arguments,
      start +
          "q, k, v = chunk(transpose(view(linear(x, w, b), [2, 3, 6, 2]), 1, 2), 3, 1);"
          "return linear(flatten(transpose(scaled_dot_product_attention(q, k, v), 1, 2), 2), pw, pb)");
  CHECK_NOTHROW(
      testing::check_trace(*fused, arguments, {.devices = devices(), .reference = spelled_out.get()}));
}

struct Network {
  const char *name, *types, *body;
  bool gradients = false;
};

const Network networks[] = {
    {"strided, dilated and grouped", "f32[2,4,7,6] f32[6,2,3,2] f32[6]",
     "return conv2d(x, w, b, [2, 1], [1, 2], [1, 2], 2)", true},
    {"transposed", "f32[2,4,3,4] f32[4,3,3,2] f32[6]", "return conv_transpose2d(x, w, b, 2, 1, 1, 2)", true},
    {"transposed into tiles", "f32[1,16,3,2] f32[16,8,2,2] f32[8]",
     "return relu(conv_transpose2d(x, w, b, 2))"},
    {"depthwise", "f32[1,16,5,5] f32[16,1,3,3]", "return conv2d(x, w, None, 1, 1, 1, 16)"},
    {"three dimensions, unbatched", "f64[2,3,4,3] f64[3,2,2,3,2]", "return conv3d(x, w, None, 1, \"same\")"},
    {"halves", "bf16[1,3,9] bf16[2,3,3]", "return conv1d(x, w)"},
    {"a weight that is a view", "f32[1,4,5,5] f32[3,3,4,6]", "return conv2d(x, permute(w, [3, 2, 0, 1]))"},
    {"a residual that is also the input, and a result", "f32[1,16,4,4] f32[16,16,3,3]",
     "y = conv2d(x, w, None, 1, 1); z = add(conv2d(y, w, None, 1, 1), y); return relu(sub(z, 1)), y"},
    {"a residual that is read later", "f32[1,16,4,4] f32[16,16,1,1] f32[16,16,1,1]",
     "y = conv2d(x, w); z = add(conv2d(x, b), y); return add(conv2d(z, w), y)"},
    {"a U-Net", "f32[1,16,6,6] f32[16,16,3,3] f32[5,48,1,1]",
     "y = relu(conv2d(x, w, None, 1, 1)); low = conv2d(max_pool2d(y, 3, 2, 1), w, None, 1, 1);"
     "return conv2d(cat([y, upsample_bilinear2d(low, [6, 6], false), upsample_nearest2d(low, [6, 6])], 1), "
     "b)"},
    {"squeeze and excite, with odd channels", "f32[2,3,4,4] f32[6,3,1,1] f32[6,6,1,1] f32[3,9,1,1]",
     "y = hardswish(conv2d(x, w)); gate = sigmoid(conv2d(adaptive_avg_pool2d(y, 1), b));"
     "return conv2d(avg_pool2d(cat([mul(y, gate), x], 1), 2), v)"},
    {"a result that a later layer reads", "f32[1,16,4,4] f32[16,16,1,1]",
     "y = tanh(conv2d(x, w)); return flatten(y, 1), conv2d(flip(slice(y, 2, 1, 3, 1), [1]), w)"},
    {"pooling", "f32[2,3,7,6]", "return max_pool2d(x, 3, 2, 1, 1, true), adaptive_avg_pool2d(x, [3, 4])",
     true},
    {"resizing", "f32[1,2,4,3]", "return upsample_bicubic2d(x, [5, 7], false), upsample_nearest2d(x, [3, 5])",
     true},
    {"causal attention with shared heads", "f32[2,4,5,8] f32[2,2,6,8] f32[2,2,6,8]",
     "return scaled_dot_product_attention(x, w, b, None, 0.0, true, None, true)", true},
};

TEST_CASE("networks match the reference evaluator") {
  for (const Network& network : networks) {
    INFO(network.name);
    const Data arguments = tensors(network.types);
    CHECK_NOTHROW(testing::check_trace(
        *layer_for(arguments, network.body), arguments,
        {.tolerance = {.scaled = true}, .gradients = network.gradients, .devices = devices()}));
  }
}

TEST_CASE("relu after a convolution keeps NaN and infinity") {
  check_results("return relu(conv1d(x, w))",
                {tensor_of({1, 1, 5}, {NAN, -HUGE_VAL, HUGE_VAL, -1, NAN}), tensor_of({1, 1, 1}, {2})},
                {tensor_of({1, 1, 5}, {NAN, 0, HUGE_VAL, 0, NAN})});
}

TEST_CASE("an infinite factor after a convolution is not folded into its weight", "[host]") {
  if (skipped(!cpu::onednn::has_primitives(), "oneDNN")) return;
  const auto graph = script("%x, %w, %s", "return mul(conv1d(x, w), s)");
  const Data arguments{tensor_of({1, 1, 2}, {1, 2}), tensor_of({1, 1, 2}, {-1, 3}),
                       tensor_of({1}, {HUGE_VAL})};
  CHECK_THROWS_WITH(Executor(graph).call(arguments), mentions("infinite factor"));
  testing::assert_close(Executor(graph, {.fuse = false}).call(arguments)[0],
                        tensor_of({1, 1, 1}, {HUGE_VAL}));
}

TEST_CASE("a residual block is two library calls", "[host]") {
  if (skipped(!cpu::onednn::has_primitives(), "oneDNN")) return;
  const Data arguments = tensors("f32[1,16,6,6] f32[16,16,3,3] f32[16]");
  const auto graph =
      layer_for(arguments,
                "y = relu(batch_norm(conv2d(x, w, b, 1, 1), b, b, b, exp(b), false, 0.1, 1e-5, true));"
                "z = batch_norm(conv2d(y, w, None, 1, 1), b, None, b, exp(b), false, 0.1, 1e-5, true); "
                "return relu(add(z, x))");
  CHECK_NOTHROW(testing::check_trace(
      *graph, arguments, {.tolerance = {.scaled = true}, .gradients = false, .devices = {&cpu_device()}}));
  Report report;
  Executor(graph).call(arguments, cpu_device(), &report);
  CHECK(report.library_calls == 2);
  CHECK(report.kernels <= 4);  // A scale and a shift for each, and a change of layout at each end.
}

TEST_CASE("a convolution never uses a weight that has changed", "[host]") {
  const Tensor x = tensor_of({1, 1, 2}, {1, 2}), weight = tensor_of({1, 1, 1}, {3}),
               scale = tensor_of({1}, {1});
  const Executor function(script("%x, %w, %s", "return mul(conv1d(x, w), s)"));
  const auto check_factor = [&](double factor) {
    CHECK_NOTHROW(testing::assert_close(function.call({x, weight, scale})[0],
                                        tensor_of({1, 1, 2}, {factor, 2 * factor})));
  };
  check_factor(3);
  Scalar(4).store(DType::f32, weight.data());
  check_factor(4);

  weight.storage()->set_sealed(true);
  check_factor(4);
  Scalar(-1).store(DType::f32, scale.data());
  check_factor(-4);
  Scalar(5).store(DType::f32, weight.data());
  weight.storage()->set_sealed(true);
  check_factor(-5);
  Executor(script("%w", "return add_(w, 1)")).call({weight});
  check_factor(-6);
}

TEST_CASE("layers explain arguments that do not fit", "[host]") {
  const Data arguments = tensors("f32[1,4,5,5] f32[6,3,3,3]");
  for (const auto& [body, complaint] : std::initializer_list<std::pair<const char*, const char*>>{
           {"return conv2d(x, w)", "needs 3 input channels"},
           {"return conv2d(w, w, None, 0)", "for stride, but got [0, 0]"},
           {"return conv2d(w, w, None, 1, 0, 2)", "cannot fit a weight"},
           {"return conv2d(w, w, None, 2, \"same\")", "cannot pad to the same size"},
           {"return conv_transpose2d(w, slice(w, 0, 0, 3, 1), None, 1, 0, 1)",
            "needs an output_padding below"},
           {"return max_pool2d(x, 7)", "cannot fit a kernel"},
           {"return avg_pool2d(x, 2, 2, 2)", "at most half the kernel"},
           {"return upsample_nearest2d(x, [0, 2])", "cannot resize"},
           {"return scaled_dot_product_attention(x, w, w)", "cannot attend"}}) {
    CHECK_THROWS_WITH(Executor(layer_for(arguments, body)).call(arguments), mentions(complaint));
  }
}

}  // namespace
}  // namespace braze::detail::test
