#include <braze/dlpack.h>
#include <braze/testing.h>

#include "tests/api/support.h"
#include "tests/support/skip.h"

namespace braze::test {
namespace {

bool lacks_nvrtc() {
  const std::string error = error_of([] { Tensor::zeros({1}, DType::f32, Device::cuda()); });
  return skipped(error.find("NVRTC") != std::string::npos, "NVRTC");
}

TEST_CASE("a call runs on the device of its arguments", "[.gpu]") {
  if (lacks_nvrtc()) return;
  const Device gpu = Device::cuda();
  const auto f = value_and_grad([](Expr x, Expr scale) { return sum(x * x) * scale; });
  const Tensor x = Tensor::of({1.f, 2.f}).to(gpu);
  const auto [value, gradient] = f(x, 3.0);
  CHECK(gradient.device() == gpu);
  CHECK(value.item() == 15);
  CHECK(values(gradient) == Doubles{6, 12});

  const Tensor out = Tensor::full({4}, 7, DType::f32, gpu);
  const Tensor every_other = Tensor::wrap(out.data<float>(), {2}, {.strides = {2}, .device = gpu});
  jit([](Expr a) { return -a; }).into(every_other, x);
  CHECK(values(out) == Doubles{-1, 7, -2, 7});
  CHECK(from_dlpack(to_dlpack(out)).device() == gpu);

  std::vector<double> host(2);
  Tensor::wrap(host).copy_from(every_other);
  CHECK(host == Doubles{-1, -2});
  CHECK_ERROR(jit([](Expr a, Expr b) { return a + b; })(x, Tensor::zeros({2})),
              "%in1 is on cpu, but the call is on cuda:0");
  CHECK(gpu.ordinal() == 0);
}

TEST_CASE("float_atomics adds through indices in one kernel", "[.gpu]") {
  if (lacks_nvrtc()) return;
  const auto add = [](Expr x, Expr index, Expr source) { op("index_add_", x, 0, index, source); };
  const std::vector<Value> arguments{Tensor::zeros({2}), Tensor::of<int64_t>({1, 0, 1}),
                                     Tensor::full({3}, 1)};
  CHECK_NOTHROW(testing::assert_kernels(jit(add, {.float_atomics = true}), arguments, 1, Device::cuda()));
  CHECK_THROWS_AS(testing::assert_kernels(add, arguments, 1, Device::cuda()), testing::Failure);
}

TEST_CASE("OnDevice places a function that takes no tensor", "[.gpu]") {
  if (lacks_nvrtc()) return;
  const auto f = jit([] { return arange(3); });
  {
    const OnDevice scope(Device::cuda());
    CHECK(f().device().name() == "cuda:0");
    CHECK(values(f()) == Doubles{0, 1, 2});
  }
  CHECK(f().device().is_cpu());
}

int tasks_run = 0;

TEST_CASE("the host program's pool runs the parallel work") {
  set_threads(2);
  set_parallel_for([](int count, void (*task)(void*, int), void* context) {
    for (int i = 0; i < count; ++i, ++tasks_run) task(context, i);
  });
  const Tensor result = jit([](Expr x) { return exp(x); })(Tensor::zeros({1 << 20}));
  CHECK(threads() == 2);
  set_parallel_for(nullptr);
  set_threads(0);
  CHECK(tasks_run >= 2);
  CHECK(result.data<float>()[(1 << 20) - 1] == 1);
  CHECK_ERROR(set_threads(-1), "cannot be -1");
}

}  // namespace
}  // namespace braze::test
