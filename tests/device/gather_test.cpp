// Gathers, stencils and losses on every back end.

#include <cmath>

#include "runtime/compile/executor.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

using testing::tensor_of;

struct GatherCase {
  const char *name, *types, *body;  ///< Integer arguments lie between -9 and 8.
  int kernels;
};

void check_fusion(std::initializer_list<GatherCase> cases) {
  for (Device* device : devices()) {
    for (const GatherCase& it : cases) {
      INFO(it.name << " on " << device->name());
      const Data arguments = tensors(it.types);
      const auto graph = graph_for(arguments, it.body);
      CHECK_NOTHROW(testing::check_trace(*graph, arguments, {.devices = {device}}));
      CHECK_NOTHROW(testing::assert_kernels(*graph, arguments, it.kernels, *device));
    }
  }
}

TEST_CASE("gathers fuse as addressing", "[gather]") {
  check_fusion({
      {"rows of three", "f32[11,3] i64[150] i32[150]", "return sub(index(x, [y]), index(x, [z]))", 1},
      {"rows of five halves", "bf16[11,5] i64[70] f32[5,70]",
       "return gt(mul(index(x, [y]), 2), sin(t(z))), index(x, [y])", 1},
      {"rows of three doubles", "f64[11,3] i64[2,70] f16[3]",
       "return atan2(index(x, [y]), z), exp(index(x, [y]))", 1},
      {"random rows of seven", "f32[11,7] i64[70]", "return dropout(index(x, [y]), 0.5, true)", 1},
      {"padded rows", "f16[11,4] i64[70]", "return flip(constant_pad_nd(index(x, [y]), [1, 1], 2), [1])", 1},
      {"distances", "f64[11,3] i64[150] i64[150]",
       "return sum(pow(sub(index(x, [y]), index(x, [z])), 2), [1])", 1},
      {"an embedding and its norm", "f32[10,72] i64[3,5]",
       "return softmax(embedding(tanh(x), abs(y), 2), -1)", 1},
      {"a bag of embeddings", "bf16[10,40] i64[6,5]", "return sum(embedding(x, abs(y), -1, true), [1])", 1},
      {"two indices apart", "f32[9,4,9] i64[5,1] i64[6]", "return exp(index(x, [y, None, z]))", 1},
      {"an index of an index", "f32[9] i64[12] i64[70]", "return index(x, [index(y, [z])])", 1},
      {"elements of rows", "f32[70,10] i64[66,37]", "return neg(gather(x, 1, abs(y)))", 1},
      {"elements of columns", "f16[10,70] i64[5,70]", "return neg(gather(x, 0, abs(y)))", 1},
      {"a transposed index", "f32[9] i64[40,33] f32[33,40]", "return add(take(x, t(y)), z)", 1},
      {"at the largest", "f32[7,50] f32[7,50]", "return take_along_dim(y, argmax(x, 1, true), 1)", 1},
      {"of padding", "f32[6,7] i64[20]", "return index(constant_pad_nd(x, [0, 0, 2, 1], 0.5), [y])", 1},
      {"of a stack", "f32[8] f32[8] i64[20]", "return index(stack([x, y], 0), [remainder(z, 2)])", 1},
      {"of which a part is used", "f32[9,4] i64[30]", "return neg(slice(index(x, [y]), 0, 3, 20, 1))", 2},
      {"twice alike", "f32[9,4] i64[30]", "return mul(index(x, [y]), index(x, [y]))", 1},
      {"of a sum", "f32[9,20] i64[30]", "return index(sum(x, [1]), [y])", 2},
      {"at regular steps", "f32[50,6]", "return index_select(x, 0, add(mul(arange(16), 3), 1))", 1},
      {"into its own operand", "f32[9,5] i64[9]", "return copy_(x, index(x, [y]))", 2},
      {"one-hot", "i64[4,5]", "return one_hot(abs(x), 10)", 1},
  });
}

TEST_CASE("stencils fuse as addressing", "[gather]") {
  const char* rolled =
      "return sub(add(add(roll(x, [1], [0]), roll(x, [-1], [0])), add(roll(x, [1], [1]), roll(x, [-1], "
      "[1]))), x)";
  check_fusion({
      {"rolls of a small grid", "f32[5,7]", rolled, 1},
      {"rolls of aligned rows", "f32[20,256]", rolled, 1},
      {"rolls of ragged rows", "f64[17,523]", rolled, 1},
      {"a flat roll", "i16[30,41]", "return add(roll(x, [-3]), x)", 1},
      {"a roll along a line", "f16[1031]", "return add(roll(x, [2], [0]), mul(x, roll(x, [-70], [0])))", 1},
      {"a mirrored roll", "f32[3,200]", "return add(flip(roll(x, [5], [1]), [1]), x)", 1},
      {"a write to a diagonal", "f32[5,3,7] f32[4]", "return mul_(diagonal(x, 3, 0, 2), y)", 1},
  });
  for (const char* mode : {"constant", "reflect", "replicate", "circular"}) {
    const std::string body = fmt::format(
        "p = pad(x, [1, 1, 1, 1], \"{}\"); r = slice(p, 1, 1, -1, 1); c = slice(p, 2, 1, -1, 1);"
        "return sub(add(add(slice(r, 2, 0, -2, 1), slice(r, 2, 2, None, 1)), add(slice(c, 1, 0, -2, 1), "
        "slice(c, 1, 2, None, 1))), mul(slice(r, 2, 1, -1, 1), 4))",
        mode);
    check_fusion({{mode, "f32[2,18,132]", body.c_str(), 1}});
  }
}

TEST_CASE("the gradient of a stencil is a stencil", "[gather]") {
  for (Device* device : devices()) {
    for (const char* body :
         {"return mul(roll(x, [1], [0]), roll(x, [-1], [1]))",
          "p = pad(x, [1, 1], \"reflect\"); return mul(slice(p, 1, 0, -2, 1), slice(p, 1, 2, None, 1))"}) {
      Report report;
      Executor(script("%x", body))
          .call_with_gradients(testing::copy_arguments(tensors("f32[9,40]"), *device), {0}, {}, *device,
                               &report);
      CHECK(report.kernels == 1);
    }
  }
}

TEST_CASE("a classifier's loss is one sweep over its scores", "[gather]") {
  check_fusion({
      {"cross entropy", "f32[12,40] i64[12]", "return cross_entropy_loss(x, abs(y), None, 0)", 1},
      {"smoothed", "f32[12,40] i64[12] f32[40]", "return cross_entropy_loss(x, abs(y), z, 2, 3, 0.1)", 2},
      {"of pixels", "f32[2,10,4,5] i64[2,4,5]", "return nll_loss_nd(x, abs(y), None, 0, 1)", 1},
  });
}

TEST_CASE("indexing, padding and losses give PyTorch's values", "[host][gather]") {
  const auto gives = [](const char* body, const Shape& sizes, const std::vector<double>& values) {
    INFO(body);
    const Data arguments{tensor_of({2, 3}, {0, 1, 2, 3, 4, 5}), tensor_of({2}, {1, -1}, DType::i64)};
    CHECK_NOTHROW(testing::assert_close(interpret(*graph_for(arguments, body), arguments).results[0],
                                        tensor_of(sizes, values)));
  };
  gives("return index(x, [None, y])", {2, 2}, {1, 2, 4, 5});
  gives("return index(x, [y, y])", {2}, {4, 5});
  gives("return index(expand(unsqueeze(x, 1), [1, 2, 3, 3]), [None, y, None, y])", {2, 1, 3},
        {4, 4, 4, 5, 5, 5});
  gives("return take(t(x), y)", {2}, {3, 5});
  gives("return diagonal(x, 1)", {2}, {1, 5});
  gives("return diag_embed(select(x, 1, 1), -1)", {3, 3}, {0, 0, 0, 1, 0, 0, 0, 4, 0});
  gives("return roll(x, [1])", {2, 3}, {5, 0, 1, 2, 3, 4});
  gives("return roll(x, [-4, 1], [1, 0])", {2, 3}, {4, 5, 3, 1, 2, 0});
  gives("return pad(x, [2, -2], \"reflect\")", {2, 3}, {2, 1, 0, 5, 4, 3});
  gives("return pad(x, [-1, 2], \"replicate\")", {2, 4}, {1, 2, 2, 2, 4, 5, 5, 5});
  gives("return pad(x, [-1, 1], \"circular\")", {2, 3}, {1, 2, 1, 4, 5, 4});
  gives("return nll_loss(x, y, select(x, 0, 1), 0, -1)", {2}, {-4, 0});
  gives("return cross_entropy_loss(x, y, None, 1, -1)", {}, {1.40760596});
  gives("return binary_cross_entropy(div(x, 5), ones_like(x), None, 2)", {}, {103.25969782});
}

TEST_CASE("smooth l1 keeps its slope out to infinity", "[host][gather]") {
  const auto graph = script("%x", "return smooth_l1_loss(x, zeros_like(x), 2)");
  const Data arguments{tensor_of({3}, {-INFINITY, 0.5, INFINITY})};
  CHECK_NOTHROW(testing::assert_close(interpret_with_gradients(*graph, arguments, {0}, {}).gradients[0],
                                      tensor_of({3}, {-1, 0.5, 1})));
}

TEST_CASE("an index out of range is an error that names its node", "[gather]") {
  const auto refuses = [](const char* body, const Shape& sizes, double index, const std::string& op) {
    const Data arguments{testing::random_tensor(sizes), tensor_of({3}, {0, 1, index}, DType::i64)};
    const auto graph = graph_for(arguments, body);
    INFO(body);
    CHECK_THROWS_WITH(interpret(*graph, arguments),
                      mentions("script.ir:") && mentions(op + ": index out of range"));
    for (Device* device : devices())
      CHECK_THROWS_WITH(
          Tensor(Executor(graph).call(testing::copy_arguments(arguments, *device), *device)[0]).to_host(),
          mentions("script.ir:") && mentions(op + ": index out of range"));
  };
  refuses("return index(x, [y])", {4, 5}, 4, "aten::index");
  refuses("return index(x, [y])", {4, 5}, -5, "aten::index");
  refuses("return index(x, [y])", {4, 5}, 0x1p32, "aten::index");
  refuses("return index_select(x, 1, y)", {4, 5}, -1, "aten::index_select");
  refuses("return sum(embedding(x, y))", {4, 64}, 0x1p40, "aten::embedding");
  refuses("return gather(x, 0, y)", {1}, 0, "aten::gather");
  refuses("return cross_entropy_loss(x, y)", {3, 5}, 5, "aten::cross_entropy_loss");
  refuses("index(x, [y]); return neg(x)", {4, 5}, 4, "aten::index");
  refuses("return neg(select(index(x, [y]), 0, 0))", {4, 5}, 4, "aten::index");
  refuses("return constant_pad_nd(index(x, [y]), [1, -1])", {4}, 4, "aten::index");
  refuses("return index_select(x, 0, y)", {4, 0}, 4, "aten::index_select");
  refuses("return index(x, [arange(5)])", {4, 5}, 0, "aten::index");
}

TEST_CASE("a read through a mask says why it cannot be planned", "[host][gather]") {
  CHECK_THROWS_WITH(interpret(*script("%x", "return index(x, [gt(x, 0)])"), tensors("f32[4]")),
                    mentions("depend on data"));
}

}  // namespace
}  // namespace braze::detail::test
