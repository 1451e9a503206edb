// Borrowed tensors, and results that go to the caller's memory.

#include <cstdlib>
#include <new>

#include "runtime/reference/evaluator.h"
#include "tests/runtime/support.h"

namespace {
thread_local int64_t allocations = 0;
}

// Every other form of new and delete that lacks an alignment comes to these.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes ? bytes : 1); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  const auto step = static_cast<size_t>(alignment);
  if (void* memory = std::aligned_alloc(step, (bytes / step + 1) * step)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace braze::detail::test {
namespace {

/// Elements of `memory`, wrapped anew so that only their addresses tell what they share.
Tensor window(const Tensor& memory, Shape sizes, Shape strides, int64_t offset, bool read_only = false) {
  return Tensor::borrow(memory.data() + offset * 4, {DType::f32, std::move(sizes), std::move(strides)},
                        memory.device(), {}, read_only);
}

}  // namespace

TEST_CASE("borrowed memory is given back once, when its last view goes", "[host]") {
  float data[6] = {};
  int released = 0;
  std::optional<Tensor> view;
  {
    const Tensor tensor =
        Tensor::borrow(data, TensorType::contiguous(DType::f32, {2, 3}), cpu_device(), [&] { ++released; });
    view = tensor.view({2}, {3}, 1);
    CHECK_THROWS_WITH(tensor.view({3}, {3}), mentions("outside"));
  }
  CHECK(view->data() == reinterpret_cast<std::byte*>(data + 1));
  CHECK(released == 0);
  view.reset();
  CHECK(released == 1);

  const auto borrow = [&](void* at, Shape sizes, Shape strides) {
    return Tensor::borrow(at, {DType::f32, std::move(sizes), std::move(strides)}, cpu_device(),
                          [&] { ++released; });
  };
  CHECK_THROWS_WITH(borrow(nullptr, {2}, {1}), mentions("null"));
  CHECK_THROWS_WITH(borrow(reinterpret_cast<char*>(data) + 1, {2}, {1}), mentions("multiple"));
  CHECK_THROWS_WITH(borrow(data, {2}, {-1}), mentions("negative"));
  CHECK_THROWS_WITH(borrow(data, {2}, {}), mentions("strides"));
  CHECK_THROWS_WITH(borrow(data, {5}, {INT64_MAX / 2}), mentions("huge"));
  CHECK(released == 1);
  CHECK(borrow(nullptr, {0, 3}, {3, 1}).numel() == 0);
}

TEST_CASE("pointers that were borrowed separately still alias") {
  const Executor function(script("%a, %b", "add_(a, 10); return mul(b, 2)"));
  for (Device* device : devices()) {
    const Tensor memory = counting({4}, *device);
    const Data results = function.call({window(memory, {3}, {1}, 0), window(memory, {3}, {1}, 1)}, *device);
    CHECK(values_of(results[0]) == Values{22, 24, 6});
    CHECK(values_of(memory) == Values{10, 11, 12, 3});
  }
}

TEST_CASE("read-only memory is never written") {
  const Executor writes(script("%x", "return relu_(neg_(x))")), pure(script("%x", "return neg(x)"));
  for (Device* device : devices()) {
    const Tensor memory = counting({3}, *device);
    const Data fixed = {window(memory, {3}, {1}, 0, true)};
    CHECK_THROWS_WITH(writes.call(fixed, *device), mentions("read-only") && mentions("script.ir"));
    CHECK_THROWS_WITH(pure.call_into(Data{memory}, fixed, *device), mentions("read-only"));
    if (device->is_host()) CHECK_THROWS_WITH(interpret(writes.graph(), fixed), mentions("read-only"));
    CHECK(values_of(memory) == Values{0, 1, 2});
  }
}

TEST_CASE("results reach outputs of any strides, wherever those lie") {
  const std::string body = GENERATE(as<std::string>(), "return add(x, y), mul(x, y)", "return y, t(x)",
                                    "return mm(x, y), sub(x, sum(x, [1], true))",
                                    "z = neg(x); return z, t(z)", "add_(x, 1); return mul(x, y), x");
  struct Place {
    Shape strides;
    int64_t offset;
  };
  // The arguments are at 0 and 12. Outputs are apart, misaligned, transposed, interleaved, the arguments
  // themselves, and astride them.
  const std::pair<Place, Place> places[] = {{{{3, 1}, 24}, {{3, 1}, 36}}, {{{3, 1}, 25}, {{1, 3}, 36}},
                                            {{{6, 2}, 24}, {{6, 2}, 25}}, {{{3, 1}, 0}, {{3, 1}, 12}},
                                            {{{3, 1}, 12}, {{4, 1}, 30}}, {{{1, 3}, 0}, {{3, 1}, 10}}};
  const Executor function(script("%x, %y", body));
  for (Device* device : devices()) {
    for (const auto& [first, second] : places) {
      INFO(body << " to " << first.offset << " and " << second.offset << " on " << device->name());
      const auto arguments_in = [](const Tensor& memory) {
        return Data{window(memory, {3, 3}, {3, 1}, 0), window(memory, {3, 3}, {3, 1}, 12)};
      };
      const Tensor model = counting({48});
      const Data results = interpret(function.graph(), arguments_in(model)).results;
      Values want = values_of(model);
      for (const auto& [place, result] : {std::pair(first, results[0]), std::pair(second, results[1])}) {
        const Values values = values_of(result);
        for (int i = 0; i < 9; ++i)
          want[place.offset + i / 3 * place.strides[0] + i % 3 * place.strides[1]] = values[i];
      }
      const Tensor memory = counting({48}, *device);
      const Data outputs = {window(memory, {3, 3}, first.strides, first.offset),
                            window(memory, {3, 3}, second.strides, second.offset)};
      function.call_into(arguments_in(memory), outputs, *device);
      CHECK(values_of(memory) == want);
    }
  }
}

TEST_CASE("a result is not copied on its way to an output") {
  for (Device* device : devices()) {
    const Tensor x = counting({2, 2}, *device), memory = counting({9}, *device);
    const auto run = [&](const char* body, const Tensor& output) {
      Report report;
      Executor(script("%x", body)).call_into(Data{x}, Data{output}, *device, &report);
      CHECK(report.scratch_bytes == 0);
      CHECK(report.kernels + report.library_calls == 1);
      return values_of(output);
    };
    CHECK(run("return mm(x, x)", window(memory, {2, 2}, {2, 1}, 0)) == Values{2, 3, 6, 11});
    CHECK(run("return add(x, x)", window(memory, {2, 2}, {1, 5}, 1)) == Values{0, 2, 4, 6});
    CHECK(run("return mul(x, x)", x) == Values{0, 1, 4, 9});
  }
}

TEST_CASE("outputs that do not suit the results are refused, and None drops one", "[host]") {
  const Executor function(script("%x", "return neg(x), size(x, 0)"));
  const Tensor x = counting({3}), out = counting({3});
  const auto into = [&](const Data& outputs) { function.call_into(Data{x}, outputs); };
  CHECK_THROWS_WITH(into({out}), mentions("1 outputs for 2 results"));
  CHECK_THROWS_WITH(into({counting({4}), {}}), mentions("output 0 is Float(4), but that result is Float(3)"));
  CHECK_THROWS_WITH(into({tensors("f64[3]")[0], {}}), mentions("Double(3)"));
  CHECK_THROWS_WITH(into({out, counting({})}), mentions("output 1"));
  CHECK_THROWS_WITH(into({Scalar(1), {}}), mentions("must be a tensor"));
  CHECK_THROWS_WITH(into({out.view({3}, {0}), {}}), mentions("share memory"));
  CHECK(values_of(out) == Values{0, 1, 2});
  into({out, {}});
  CHECK(values_of(out) == Values{0, -1, -2});
}

TEST_CASE("a warm call that is given its outputs allocates nothing", "[host]") {
  const Tensor memory = counting({64});
  const Data arguments = {counting({4, 4}), Scalar(0.5)};
  const Data outputs = {counting({4, 4}), window(memory, {4, 4}, {8, 2}, 1)};
  const Executor kernels(
      script("%x, %rate : float", "return softmax(mul(x, mul(rate, 2.)), 0), sub(x, sum(x))"));
  const auto count = [&](const auto& call) {
    call();
    const int64_t before = allocations;
    call();
    return allocations - before;
  };
  CHECK(count([&] { kernels.call_into(arguments, outputs); }) == 0);
  Data results;
  // For each result: its storage, its handle, its sizes and its strides.
  CHECK(count([&] { kernels.call_flat(arguments, results); }) == 8);
}

}  // namespace braze::detail::test
