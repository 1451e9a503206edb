// Whole layers on every back end: right, with gradients, and in the number of kernels that they should take.

#include "runtime/compile/executor.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

struct Layer {
  const char *name, *types, *body;
  int kernels;
  int with_gradients;  ///< Kernels for forward and backward together; 0 if any number will do.
  int fewer_on_gpu = 0;
};

const Layer layers[] = {
    {"scale, add, relu", "f32[1031] f32[1031]", "return relu(add(x, mul(y, 0.5)))", 1, 1},
    {"broadcasts and several results", "f32[9,33] f32[33]",
     "s = add(x, y); return tanh(s), gt(s, 0), mul(s, x)", 1, 1},
    {"mixed dtypes", "bf16[7,40] i8[7,40]", "return to(mul(x, y), f16), bitwise_not(y)", 1, 1},
    {"SwiGLU", "f32[6,64]", "g, u = chunk(x, 2, -1); return mul(silu(g), u)", 1, 1},
    {"an LSTM cell", "f32[6,128] f32[6,128] f32[6,32]",
     "i, f, g, o = chunk(add(x, y), 4, 1); c = add(mul(sigmoid(f), z), mul(sigmoid(i), tanh(g)));"
     "return mul(sigmoid(o), tanh(c)), c",
     1, 1},
    {"a rotary embedding", "f32[5,3,64] f32[5,1,64]",
     "a, b = chunk(x, 2, -1); return add(x, mul(cat([neg(b), a], -1), y))", 1, 0},
    {"a transposed operand", "f32[45,70] f32[70,45]", "return relu(add(x, t(y)))", 1, 0},
    {"padding and an uneven cat", "f32[5,9] f32[5,3]",
     "return exp(cat([constant_pad_nd(x, [2, 1], 0.5), flip(y, [0])], 1))", 1, 0},
    {"a reshape that splits axes", "f32[6,8] f32[8]",
     "return neg(transpose(reshape(add(x, y), [3, 4, 4]), 0, 2))", 1, 0},
    {"a reshape that needs a copy", "f32[6,4] f32[4]", "return neg(t(reshape(add(x, y), [4, 6])))", 2, 0},
    {"a stack of many", "f32[12,5]", "return stack([x, neg(x), x, x, exp(x), x, x, x, x, x], 1)", 1, 0},
    {"softmax", "f32[9,100]", "return softmax(mul(x, 0.125), -1)", 1, 1},
    {"softmax spelled out", "f32[9,100]",
     "e = exp(sub(x, amax(x, [1], true))); return div(e, sum(e, [1], true))", 1, 1},
    {"softmax of rows of three", "f32[300,3]", "return softmax(x, 1)", 1, 1},
    {"softmax along a middle dimension", "f32[3,20,17]", "return softmax(x, 1)", 1, 1},
    {"the same of a large batch", "f32[130,16,32]", "return softmax(x, 1)", 1, 1},
    {"softmax of the longest row that is kept on chip", "f32[2,32768]", "return softmax(x, 1)", 1, 1},
    {"softmax of a longer row", "f32[70001]", "return mul(softmax(x, 0), 70000)", 5, 0, 2},
    {"layer norm", "f32[12,96] f32[96] f32[96]", "return layer_norm(x, [96], y, z, 1e-5, true)", 1, 2},
    {"RMS norm spelled out", "f32[12,96] f32[96]",
     "return mul(mul(x, rsqrt(add(mean(pow(x, 2), [-1], true), 1e-6))), y)", 1, 2},
    {"group norm", "f32[2,6,5,4] f32[6] f32[6]", "return group_norm(x, 3, y, z, 1e-5, true)", 1, 0},
    {"a norm of a cat", "f32[4,16] f32[4,16]", "return softmax(cat([x, y], 1), 1)", 1, 0},
    {"a column sum", "f32[3000,24]", "return sum(exp(x), [0])", 2, 0},
    {"a full reduction", "f32[300,401] f32[300,401]", "return mean(pow(sub(x, y), 2))", 2, 0},
    {"argmax and its value", "f32[7,50]", "v, i = max(x, 1); return v, i", 1, 0},
    {"a product with bias and activation", "f32[5,7] f32[6,7] f32[6]", "return gelu(linear(x, y, z))", 1, 0},
    {"a product of transposes", "f64[7,5] f64[6,7]", "return mm(t(x), t(y))", 0, 0},
    {"a strided matrix that two products read", "f32[6,10]",
     "m = slice(x, 1, 0, 10, 2); return mm(mm(m, t(m)), m)", 1, 0},
    {"an update in place", "f32[8,9] f32[8,9]", "mul_(y, 0.9); add_(y, x); return sub_(x, y)", 1, 0},
    {"a write to one row", "f32[8,9] f32[9]", "mul_(select(x, 0, 2), y); return y", 1, 0},
    {"a shifted copy", "f32[8,9]", "copy_(slice(x, 0, 1, 8, 1), mul(slice(x, 0, 0, 7, 1), 2)); return x", 2,
     0},
    {"a swap", "f32[40] f32[40]", "old = clone(x); copy_(x, y); copy_(y, old); return x", 1, 0},
    {"normalising in place", "f32[5,64]", "return div_(x, sum(exp(x), [1], true))", 1, 0},
    {"dropout", "f32[9,50]", "return dropout(tanh(x), 0.3, true)", 1, 1},
    {"nothing to do", "f32[0,3] f32[3]", "return mul(x, y)", 0, 0},
};

std::string inputs_for(const Data& arguments) {
  return std::string("%x, %y, %z").substr(0, 4 * arguments.size() - 2);
}

TEST_CASE("layers fuse into few kernels and match the reference evaluator") {
  for (Device* device : devices()) {
    for (const Layer& layer : layers) {
      INFO(layer.name << " on " << device->name());
      const Data arguments = tensors(layer.types);
      const auto graph = script(inputs_for(arguments), layer.body);
      CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.devices = {device}}));
      const int kernels = layer.kernels - (device->is_host() ? 0 : layer.fewer_on_gpu);
      CHECK_NOTHROW(testing::assert_kernels(*graph, arguments, kernels, *device));
      if (layer.with_gradients == 0) continue;
      std::vector<int> wrt;
      for (int i = 0; i < std::ssize(arguments); ++i)
        if (is_floating(Tensor(arguments[i]).dtype())) wrt.push_back(i);
      const Data cotangents = testing::copy_arguments(interpret(*graph, arguments).results, *device);
      Report report;
      Executor(graph).call_with_gradients(testing::copy_arguments(arguments, *device), wrt, cotangents,
                                          *device, &report);
      CHECK(report.kernels == layer.with_gradients);
    }
  }
}

TEST_CASE("an optimiser step over many tensors shares launches") {
  std::string inputs, body, types;
  for (int i = 0; i < 40; ++i) {
    inputs += fmt::format("{0}%p{1}, %m{1}, %g{1}", i ? ", " : "", i);
    body += fmt::format("add_(mul_(m{0}, 0.9), g{0}); sub_(p{0}, mul(m{0}, 0.01));", i);
    types += "f32[70] f32[70] f32[70] ";
  }
  const auto graph = script(inputs, body + "return p0");
  for (Device* device : devices()) {
    CHECK_NOTHROW(testing::check_trace(*graph, tensors(types), {.gradients = false, .devices = {device}}));
    Report report;
    Executor(graph).call(testing::copy_arguments(tensors(types), *device), *device, &report);
    CHECK(report.kernels <= 6);
  }
}

TEST_CASE("the steps of a recurrence share launches, though each is a result") {
  std::string body = "h0 = neg(x);", results = "h0";
  for (int i = 1; i <= 16; ++i) {
    body += fmt::format("h{} = add(silu(h{}), x);", i, i - 1);
    results += fmt::format(", h{}", i);
  }
  const auto graph = script("%x", body + "return stack([" + results + "], 0)");
  for (Device* device : devices()) {
    CHECK_NOTHROW(testing::check_trace(*graph, tensors("f32[33]"), {.devices = {device}}));
    CHECK_NOTHROW(testing::assert_kernels(*graph, tensors("f32[33]"), 1, *device));
  }
}

TEST_CASE("groups are split before they pass the parameter limit or grow slow to compile") {
  std::string inputs = "%s0", sum, chain = "c0 = neg(x);", types = "f32[33] ";
  for (int i = 1; i < 600; ++i) {
    inputs += fmt::format(", %x{}", i);
    sum += fmt::format("s{} = add(s{}, x{});", i, i - 1, i);
    chain += fmt::format("c{} = add(tanh(c{}), x);", i, i - 1);
    types += "f32[33] ";
  }
  for (Device* device : devices()) {
    for (const auto& [graph, arguments] :
         {std::pair(script(inputs, sum + "return s599"), tensors(types)),
          std::pair(script("%x", chain + "return c599"), tensors("f32[33]"))}) {
      CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.gradients = false, .devices = {device}}));
      Report report;
      Executor(graph).call(testing::copy_arguments(arguments, *device), *device, &report);
      CHECK(report.kernels > 3);
      CHECK(report.kernels < 16);
      CHECK(report.scratch_bytes <= 2 * 192);  // Intermediates share buffers by lifetime.
    }
  }
}

}  // namespace
}  // namespace braze::detail::test
