// Scatters, scans and einsum on every back end, against the reference evaluator.

#include <cmath>
#include <sstream>

#include "runtime/compile/executor.h"
#include "runtime/cpu/cpu.h"
#include "runtime/reference/elements.h"
#include "runtime/reference/evaluator.h"
#include "tests/device/script.h"
#include "tests/support/catch.h"

namespace braze::detail::test {
namespace {

/// As tensors(), but `i64[9]<5` holds indices below 5.
Data arguments_of(std::string_view types) {
  Data made;
  std::istringstream words{std::string(types)};
  for (std::string word; words >> word;) {
    const size_t limit = word.find('<');
    const TensorType type = Tensor(tensors(word.substr(0, limit))[0]).type();
    const double high = limit != std::string::npos ? std::stod(word.substr(limit + 1))
                        : is_integer(type.dtype)   ? 99
                                                   : 1;
    made.push_back(testing::random_tensor(type.sizes, type.dtype, made.size(),
                                          limit != std::string::npos ? 0 : -high, high));
  }
  return made;
}

struct ScatterCase {
  const char *name, *types, *body;
  int kernels;  ///< On the CPU.
  bool gradients = false;
};

void check_cases(std::span<const ScatterCase> cases) {
  for (Device* device : devices())
    for (const ScatterCase& it : cases) {
      INFO(it.name << " on " << device->name());
      const Data arguments = arguments_of(it.types);
      const auto graph = graph_for(arguments, it.body);
      CHECK_NOTHROW(testing::check_trace(
          *graph, arguments,
          {.tolerance = {.scaled = true}, .gradients = it.gradients, .devices = {device}}));
      if (device->is_host()) CHECK_NOTHROW(testing::assert_kernels(*graph, arguments, it.kernels, *device));
    }
}

reference::Reals values_of(const Datum& tensor) {
  return std::get<reference::Reals>(reference::read(Tensor(tensor).copy_to(cpu_device())));
}

reference::Reals result_of(std::string_view body, const Data& arguments, Device& device,
                           const Options& options = {}) {
  return values_of(Executor(graph_for(arguments, body), options)
                       .call(testing::copy_arguments(arguments, device), device)[0]);
}

TEST_CASE("scatters fuse their producers, and the last of several writes wins") {
  const ScatterCase cases[] = {
      {"rows", "f32[7,70] i64[33]<7 f32[33,70]", "return index_add(x, 0, y, exp(z), 0.5)", 2, true},
      {"columns", "f64[5,9] i32[37]<9 f64[5,37]", "return index_add(x, 1, y, z)", 2},
      {"forces", "f32[9,3] i64[70]<9 i64[70]<9",
       "d = sub(index_select(x, 0, y), index_select(x, 0, z));"
       "return index_add(zeros_like(x), 0, y, mul(d, exp(neg(sum(mul(d, d), [1], true)))))",
       2, true},
      {"a long histogram", "f32[11] i64[40001]<11 f32[40001]", "return index_add_(x, 0, y, z)", 3},
      {"many short rows", "f32[11,3] i64[33001]<11 f32[33001,3]",
       "index_add_(x, 0, y, z); return index_add_(x, 0, flip(y, [0]), z)", 3},
      {"many longer rows", "i32[5,9] i64[4001]<5 i32[4001,9]", "return index_add_(x, 0, y, z)", 3},
      {"both ends of a pair", "f32[9,3] i64[70]<9 i64[70]<9 f32[70,3]",
       "f = exp(w); return index_add(index_add(x, 0, y, f), 0, z, neg(f))", 2, true},
      {"the same twice", "f64[9,20] i64[30]<9 f64[30,20]",
       "return index_add_(index_add_(x, 0, y, z), 0, y, z)", 1},
      {"one row twice", "f32[9,3] i64[1]<9 f32[1,3]", "return index_add_(index_add_(x, 0, y, z), 0, y, z)",
       2},
      {"few rows of many", "f64[90,5] i64[20]<9 f64[20,5]", "return index_add_(x, 0, y, z)", 1},
      {"elements", "f32[6,19] i64[9,19]<6 f32[9,19]", "return scatter_add(x, 0, y, z)", 2, true},
      {"a small index", "f32[6,19] i64[4,12]<19 f32[5,13]", "return scatter_(x, 1, y, z)", 1},
      {"an expanded index", "f32[6,19] i64[30,1]<6 f32[30,19]",
       "return scatter_add_(x, 0, expand(y, [30, 19]), z)", 1},
      {"a value", "i16[6,5] i64[6,2]<5", "return scatter(x, 1, y, 7)", 2},
      {"repeated rows", "f16[5,40] i64[21]<5 f16[21,40]", "return index_copy_(x, 0, y, z)", 1},
      {"a transposed source", "f32[5] i64[9,11]<5 f32[11,9]", "return index_put_(x, [y], t(z))", 1},
      {"two indices apart", "f32[4,9,5] i64[6,1]<4 i64[7]<5 f32[9]",
       "return index_put(x, [y, None, sub(z, 5)], w, true)", 2, true},
      {"joined pieces", "f32[5] i64[12]<5 i64[12]<5 f32[12]",
       "return index_put_(x, [cat([y, z], 0)], cat([w, neg(w)], 0))", 1},
      {"one element", "f32[1,6] i64[20]<1 f32[20,6]", "return index_add_(x, 0, y, z)", 1},
      {"one row", "bf16[9,33] i64[1]<9 bf16[1,33]", "return index_add_(x, 0, y, z)", 1},
      {"one row of elements", "f32[9,33] i64[1,33]<9 f32[1,33]", "return scatter_add_(x, 0, y, z)", 1},
      {"halves", "f16[40] i64[9]<40 f16[9]", "return index_add_(x, 0, y, z)", 1},
      {"bytes wrap", "i8[4,9] i64[50]<4 i8[50,9]", "return index_add_(x, 0, y, z)", 1},
      {"bools", "i64[30] i64[20]<30 i64[20]", "return index_put(gt(x, 50), [y], gt(z, 0), true)", 2},
      {"a filled slice", "f32[6,5] i64[4]<3 f32[]", "return index_fill(x, 1, y, z)", 2, true},
      {"a mask and a value", "f32[6,5] f32[5]", "return index_put_(x, [gt(select(x, 1, 0), 0)], y)", 2},
      {"a mask and an index", "f32[6,5] f32[6] i64[]<5 f32[]", "return index_put(x, [gt(y, 0), z], w)", 2,
       true},
      {"a mask and its values", "f32[6,5] f32[15]", "return index_put(x, [tril(ones_like(x, bool), -1)], y)",
       5, true},
  };
  check_cases(cases);
}

TEST_CASE("a scatter overwrites what is no longer needed, and nothing else") {
  const ScatterCase cases[] = {
      {"a cache", "f32[2,9,8] i64[2]<9 f32[2,2,8]", "index_put_(x, [None, y], mul(z, 2)); return sum(x, [1])",
       2},
      {"a cache that a product reads", "f32[3,9,8] i64[1]<9 f32[1,8]",
       "k = select(x, 0, 1); index_copy_(k, 0, y, z); return mm(z, t(k))", 1},
      {"two parts", "f32[2,9,7] i64[3]<9 f32[3,7]",
       "index_copy_(select(x, 0, 0), 0, y, z); index_add_(select(x, 0, 1), 0, y, z); return neg(x)", 3},
      {"twice", "f32[9,7] i64[3]<9 f32[3,7]",
       "index_add_(x, 0, y, z); s = sum(x, [0]); index_add_(x, 0, y, z); return s", 3},
      {"its own rows", "f32[9,7] i64[3]<9 i64[3]<9",
       "return index_copy_(x, 0, y, neg(index_select(x, 0, z)))", 2},
      {"the old value afterwards", "f32[9,7] i64[3]<9 f32[3,7]",
       "old = neg(x); index_add_(x, 0, y, z); return add(old, x)", 3},
      {"two futures", "f32[9,7] i64[3]<9 f32[3,7]",
       "a = index_add(x, 0, y, z); return index_add(a, 0, y, z), index_copy(a, 0, y, z)", 5},
      {"a result and its future", "f32[9,7] i64[3]<9 f32[3,7]",
       "a = index_add(t(x), 1, y, t(z)); return a, index_add(a, 1, y, t(z))", 4},
      {"and more", "f32[9,7] i64[3]<9 f32[3,7]", "return mul_(index_add_(x, 0, y, z), 2)", 3},
  };
  check_cases(cases);
}

TEST_CASE("running sums fuse with what comes before and after") {
  const ScatterCase cases[] = {
      {"rows", "f32[9,150]", "return tanh(cumsum(mul(x, x), 1))", 1, true},
      {"short rows", "f64[70,3]", "return cumsum(x, 1)", 1},
      {"a few lanes", "f32[70,12]", "return cumsum(x, 1)", 1},
      {"columns", "f16[3,20,41]", "return cumsum(x, 1)", 1},
      {"a long row", "f32[70001]", "return cumsum_(x, 0)", 3},
      {"long rows", "i32[2,66000]", "return cumsum(gt(x, 0), 1)", 3},
      {"long columns", "f32[1100,12]", "return cumsum(x, 0)", 3, true},
      {"backwards", "f32[5,64]", "return flip(cumsum(flip(x, [1]), 1), [1])", 1},
      {"a flattened transpose", "f32[13,10]", "return cumsum(flatten(t(x)), 0)", 1},
      {"ones", "f32[3,40]", "return mul(x, cumsum(ones_like(x), 1))", 1},
      {"twice", "f64[4,30]", "return cumsum(cumsum(x, 1), 1)", 2},
      {"differences", "f64[30]", "s = cumsum(x, 0); return sub(slice(s, 0, 3, 30, 1), slice(s, 0, 0, 27, 1))",
       2},
      {"shares", "f32[4,30]", "e = exp(x); return div(cumsum(e, 1), sum(e, [1], true))", 2},
  };
  check_cases(cases);
}

TEST_CASE("sums through indices do not depend on threads, or on a GPU on the order of their terms") {
  const std::string_view body = "return index_add(x, 0, y, z)";
  for (Device* device : devices()) {
    if (device->is_host()) {
      const Data arguments = arguments_of("f32[50] i64[300000]<50 f32[300000]");
      const int before = cpu::threads();
      cpu::set_threads(1);
      const reference::Reals serial = result_of(body, arguments, *device);
      cpu::set_threads(3);
      CHECK(result_of(body, arguments, *device) == serial);
      cpu::set_threads(before);
      continue;
    }
    for (const char* types : {"f32[5] i64[900]<5 f32[900]", "f64[2000] i64[900]<5 f64[900]"}) {
      const Data arguments = arguments_of(types);
      const std::string_view forwards = "return index_add(x, 0, y, sinh(mul(z, 9)))";
      const std::string_view backwards = "return index_add(x, 0, flip(y, [0]), flip(sinh(mul(z, 9)), [0]))";
      CHECK(result_of(forwards, arguments, *device) == result_of(backwards, arguments, *device));
      const Options atomics{.float_atomics = true};
      CHECK(result_of(forwards, arguments, *device, atomics) !=
            result_of(backwards, arguments, *device, atomics));
      CHECK_NOTHROW(testing::check_trace(*graph_for(arguments, body), arguments,
                                         {.gradients = false, .devices = {device}, .options = atomics}));
    }
  }
}

TEST_CASE("sums through indices keep each element's own scale, and what is not finite") {
  const Data arguments = {testing::tensor_of({7}, {0, 0, 0, 0, 0, 0, 5}, DType::f64),
                          testing::tensor_of({12}, {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5}, DType::i64),
                          testing::tensor_of({12},
                                             {0x1p1022, 0x1p1022, 0x1p-1070, 0x1p-1074, INFINITY, 1, INFINITY,
                                              -INFINITY, NAN, 1, 1, 0x1p-52},
                                             DType::f64)};
  for (Device* device : devices()) {
    const reference::Reals sums = result_of("return index_add(x, 0, y, z)", arguments, *device);
    CHECK((sums[0] == 0x1p1023 && sums[1] == 0x1.1p-1070 && sums[2] == INFINITY));
    CHECK((std::isnan(sums[3]) && std::isnan(sums[4]) && sums[5] == 1 + 0x1p-52 && sums[6] == 5));
  }
}

TEST_CASE("an index out of range is an error that names the op, and writes nothing") {
  for (Device* device : devices())
    for (const std::string op : {"index_add_", "index_copy_"})
      for (const std::vector<double>& indices : {std::vector<double>{4}, {-1, 1e12}}) {
        const auto count = static_cast<int64_t>(indices.size());
        const Data arguments = testing::copy_arguments(
            {testing::random_tensor({4, 9}), testing::tensor_of({count}, indices, DType::i64),
             testing::random_tensor({count, 9}, DType::f32, 1)},
            *device);
        const reference::Reals before = values_of(arguments[0]);
        const auto run = [&] {
          values_of(
              Executor(graph_for(arguments, "return " + op + "(x, 0, y, z)")).call(arguments, *device)[0]);
        };
        CHECK_THROWS_WITH(run(),
                          mentions("script.ir:3:") && mentions(op.substr(0, 9)) && mentions("out of range"));
        CHECK(values_of(arguments[0]) == before);
      }
}

TEST_CASE("what a mask leaves alone keeps its gradient, however often another index names it") {
  const Data arguments = {testing::tensor_of({2, 2}, {1, 2, 3, 4}),
                          testing::tensor_of({2}, {1, 0}, DType::boolean),
                          testing::tensor_of({2, 1}, {1, 1}, DType::i64), testing::tensor_of({}, {9})};
  const auto graph = graph_for(arguments, "return index_put(x, [y, z], w)");
  for (Device* device : devices()) {
    const auto found =
        Executor(graph).call_with_gradients(testing::copy_arguments(arguments, *device), {0}, {}, *device);
    CHECK(values_of(found.gradients[0]) == reference::Reals{1, 0, 1, 1});
  }
}

TEST_CASE("the number of indices is an argument of the kernels") {
  for (Device* device : devices()) {
    const auto run = [&](int count) {
      result_of("return index_add(x, 0, y, cumsum(z, 1))",
                arguments_of(fmt::format("f32[9,16] i64[{0}]<9 f32[{0},16]", count)), *device);
      return cache_statistics().compilations;
    };
    const int64_t compiled = run(100);
    CHECK(run(131) == compiled);
    CHECK(run(150) == compiled);
  }
}

}  // namespace
}  // namespace braze::detail::test
