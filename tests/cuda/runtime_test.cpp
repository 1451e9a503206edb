// The runtime, on the simulator. A GPU remembers its architecture and what its driver refused, so the
// cases that change those each have an ordinal of their own.

#include <array>
#include <cstdlib>
#include <thread>

#include "ir/base/error.h"
#include "ir/text/parser.h"
#include "runtime/cache/caches.h"
#include "runtime/compile/executor.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/gpu.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/driver_calls.h"
#include "tests/cuda/simulator.h"
#include "tests/support/catch.h"

namespace braze::detail::cuda::testing {
namespace {

/// The simulator reads this when it is opened.
[[maybe_unused]] const int enough_devices = setenv("GPUSIM_DEVICES", "8", 0);

/// Each `factor` makes a different source.
bool computes(Device& device, double factor) {
  const Sketch k = scale_add_relu(301, factor);
  const Memory before = fill(k, {1, -2, 4});
  return run(device, k, before) == interpret(k, before);
}

Context current_context() {
  Context context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

/// C = A B on small whole numbers, on the device and by definition.
void check_product(Device& device, const Product& p) {
  const size_t size = size_of(p.dtype), count = 200;
  std::vector<uint8_t> host(count * size);
  const auto value = [](int64_t at) { return at * 7 % 5 - 2; };
  for (size_t i = 0; i < count; ++i) Scalar(value(i)).store(p.dtype, &host[i * size]);
  const Storage operands(device, host.size()), result(device, host.size());
  device.upload(operands.data(), host.data(), host.size());
  device.multiply(p, operands.data(), operands.data() + size, result.data());
  device.download(host.data(), result.data(), p.batch * p.m * p.n * size);
  std::vector<double> got, want;
  for (int64_t at = 0; at < p.batch * p.m * p.n; ++at) {
    const int64_t batch = at / (p.m * p.n), i = at / p.n % p.m, j = at % p.n;
    got.push_back(Scalar::load(p.dtype, &host[at * size]).to_double());
    want.push_back(0);
    for (int64_t k = 0; k < p.k; ++k)
      want.back() += value(batch * p.a.batch + i * p.a.row + k * p.a.column) *
                     value(1 + batch * p.b.batch + k * p.b.row + j * p.b.column);
  }
  CHECK(got == want);
}

const Product small_product{DType::f32, 1, 2, 3, 4, {0, 4, 1}, {0, 3, 1}};

/// Made before the driver is opened, so it is destroyed after the GPU has been given back.
std::unique_ptr<Storage> outlives_the_gpu;

}  // namespace

TEST_CASE("memory may be held through exit", "[runtime]") {
  if (lacks_gpu()) return;
  // The simulator fails the process if this leaks or is freed twice.
  outlives_the_gpu = std::make_unique<Storage>(cuda_device(), 100);
  CHECK(reinterpret_cast<uintptr_t>(outlives_the_gpu->data()) % 64 == 0);
}

TEST_CASE("work is queued on the caller's stream, and nothing waits for it unasked", "[runtime]") {
  if (lacks_simulator()) return;
  const OwnStream stream(0);
  Device& device = cuda_device(0, stream.handle);
  CHECK(&device == &cuda_device(0, stream.handle));
  CHECK(device.name() == cuda_device().name());
  REQUIRE(computes(device, 0.5));
  const auto launcher = device.compile(scale_add_relu(2));
  std::vector<float> host = {2, 4};
  {
    const Storage warm_x(device, 8), warm_y(device, 8);
  }

  const uint64_t waits = simulator_status().host_waits, allocations = calls("cuMemAlloc");
  const Storage y(device, 8);
  void* x = device.allocate(8);
  device.upload(x, host.data(), 8);
  host = {0, 0};
  launcher->launch(std::vector<void*>{x, x, y.data()}, {});
  device.release(x, 8);
  CHECK(device.take_fault() == 0);
  CHECK(simulator_status().host_waits == waits);
  CHECK(calls("cuMemAlloc") == allocations);

  // The default stream is not ordered with this one: it neither runs its work nor gets its block.
  const Storage elsewhere(cuda_device(), 8), here(device, 8);
  CHECK(elsewhere.data() != x);
  CHECK(here.data() == x);
  cuda_device().synchronize();
  CHECK(simulator_status().pending > 0);
  device.download(host.data(), y.data(), 8);
  CHECK(host == std::vector<float>{3, 6});
}

TEST_CASE("a call of a graph waits for nothing, and one on empty tensors launches nothing", "[runtime]") {
  if (lacks_simulator()) return;
  const detail::Executor function(parse_graph(R"(graph(%x : Tensor, %w : Tensor):
    %product : Tensor = aten::mm(%x, %w)
    %result : Tensor = aten::relu(%product)
    return (%result))",
                                              "layer"));
  const auto launches = [&](int64_t rows) {
    const std::vector<Datum> arguments = {Tensor::from_host(HostTensor(DType::f32, {rows, 8}), cuda_device()),
                                          Tensor::from_host(HostTensor(DType::f32, {8, 8}), cuda_device())};
    cuda_device().synchronize();
    const uint64_t waits = simulator_status().host_waits, first = SIMULATOR(gpusimLaunchCount)();
    function.call(arguments, cuda_device());
    CHECK(simulator_status().host_waits == waits);
    cuda_device().synchronize();
    return launches_since(first).size();
  };
  CHECK(launches(4) == 2);
  CHECK(launches(0) == 0);
}

TEST_CASE("pinned memory may be reused once upload returns", "[runtime]") {
  if (lacks_simulator()) return;
  const ContextScope scope = Gpu::get(0).enter();
  int32_t* pinned = nullptr;
  call_driver("cuMemHostAlloc", &pinned, sizeof *pinned, 0u);
  const Storage storage(cuda_device(), 4);
  *pinned = 5;
  cuda_device().upload(storage.data(), pinned, 4);
  *pinned = 6;
  cuda_device().download(pinned, storage.data(), 4);
  CHECK(*pinned == 5);
  call_driver("cuMemFreeHost", pinned);
}

TEST_CASE("any thread may use any GPU, and keeps its own context", "[runtime]") {
  if (lacks_simulator()) return;
  const int64_t before = cache_statistics().compilations;
  std::array<bool, 4> right{};
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([&right, i] { right[i] = computes(cuda_device(i % 2), 3); });
  for (std::thread& thread : threads) thread.join();
  CHECK(right == std::array{true, true, true, true});
  CHECK(cache_statistics().compilations == before + 1);
  CHECK(cuda_device(1).name() == "cuda:1");

  CHECK(computes(cuda_device(1), 3));
  CHECK(current_context() == nullptr);
  const ContextScope scope = Gpu::get(0).enter();
  CHECK(computes(cuda_device(1), 3));
  CHECK(current_context() == Gpu::get(0).context().handle());
}

TEST_CASE("a device that does not exist, or a stream of another, is refused", "[runtime]") {
  if (lacks_simulator()) return;
  CHECK_THROWS_WITH(cuda_device(99), mentions("there is no cuda:99"));
  CHECK_THROWS_WITH(cuda_device(-1), mentions("there is no cuda:-1"));
  const OwnStream stream(1);
  CHECK_THROWS_WITH(cuda_device(0, stream.handle),
                    mentions("does not belong to the primary context of cuda:0"));
  CHECK_THROWS_WITH(cuda_device(0, reinterpret_cast<void*>(2)), mentions("CU_STREAM_PER_THREAD"));
  for (const Component& component : components()) CHECK(component.found);
}

TEST_CASE("a driver that takes cubins is given one, and no PTX", "[runtime]") {
  if (lacks_simulator()) return;
  const Setting accept("GPUSIM_CUBIN", "accept");
  const CudaCode compiled = compile_for(source(scale_add_relu(301, 5)), "sm_90");
  SIMULATOR(gpusimRegisterCubin)(compiled.cubin.data(), compiled.cubin.size(), compiled.ptx.c_str());
  const uint64_t loads = calls("cuModuleLoadDataEx"), first = SIMULATOR(gpusimLaunchCount)();
  CHECK(computes(cuda_device(2), 5));
  CHECK(calls("cuModuleLoadDataEx") == loads + 1);
  CHECK(launches_since(first).at(0).from_cubin);
}

TEST_CASE("a refused cubin falls back to PTX, and is not offered again", "[runtime]") {
  if (lacks_simulator()) return;
  Device& device = cuda_device(3);
  const uint64_t loads = calls("cuModuleLoadDataEx");
  const int64_t compiled = cache_statistics().compilations;
  CHECK(computes(device, 6));
  CHECK(calls("cuModuleLoadDataEx") == loads + 2);
  CHECK(computes(device, 7));
  CHECK(computes(device, 6));
  CHECK(calls("cuModuleLoadDataEx") == loads + 3);
  CHECK(cache_statistics().compilations == compiled + 2);
}

TEST_CASE("a GPU newer than NVRTC gets PTX, and an older one advice", "[runtime]") {
  if (lacks_simulator()) return;
  {
    const Setting future("GPUSIM_CAPABILITY", "200");
    const uint64_t loads = calls("cuModuleLoadDataEx");
    CHECK(computes(cuda_device(4), 0.5));
    CHECK(calls("cuModuleLoadDataEx") == loads + 1);
  }
  const Setting past("GPUSIM_CAPABILITY", "30");
  CHECK_THROWS_WITH(computes(cuda_device(5), 0.5), mentions("this GPU is sm_30") && mentions("BRAZE_NVRTC"));
}

TEST_CASE("bfloat16 rounds to even on a GPU that has no instruction for it", "[runtime]") {
  if (lacks_simulator()) return;
  const Setting turing("GPUSIM_CAPABILITY", "75");
  Sketch k(Schedule::pointwise, {8}, 1);
  k.store(k.cast(k.load(DType::f32, k.dense()), DType::bf16), k.dense());
  const Memory before =
      fill(k, {1.00390625, 1.01171875, -1.004, 3.4e38, 1e-40, -0., highest(DType::f32), 0.1});
  CHECK((run(cuda_device(6), k, before) == interpret(k, before)));
}

TEST_CASE("a driver that cannot load the PTX gets advice", "[runtime]") {
  if (lacks_simulator()) return;
  REQUIRE(computes(cuda_device(), 0.5));
  {
    const Setting old("GPUSIM_DRIVER_VERSION", "11080");
    CHECK_THROWS_WITH(computes(cuda_device(), 8), mentions("Update the driver"));
  }
  SIMULATOR(gpusimInject)("cuModuleLoadDataEx", 1, static_cast<int>(Status::jit_compiler_not_found));
  CHECK_THROWS_WITH(computes(cuda_device(), 8), mentions("needs the driver to compile PTX"));
  CHECK(computes(cuda_device(), 8));
}

TEST_CASE("a full GPU gives up its cache before it fails", "[runtime]") {
  if (lacks_simulator()) return;
  const Setting small("GPUSIM_MEMORY", "10000000");
  Device& device = cuda_device(7);
  {
    const Storage cached(device, 6 << 20);
  }
  const Storage held(device, 5 << 20);
  CHECK_THROWS_WITH(device.allocate(6 << 20), mentions("cuda:7 is out of memory: 6.0 MiB are needed"));
  CHECK(computes(device, 0.5));
}

TEST_CASE("an error from any call is reported by name, and the device goes on", "[runtime]") {
  if (lacks_simulator()) return;
  Device& device = cuda_device();
  double factor = 100;
  for (const char* function : {"cuCtxGetCurrent", "cuCtxPushCurrent", "cuMemAlloc", "cuMemcpyHtoDAsync",
                               "cuCtxGetId", "cuModuleLoadDataEx", "cuModuleGetFunction", "cuLaunchKernel",
                               "cuMemcpyDtoHAsync", "cuStreamSynchronize"}) {
    Gpu::get(0).allocator().empty_cache();
    SIMULATOR(gpusimInject)(function, 1, 999);
    CHECK_THROWS_WITH(computes(device, ++factor), mentions(function) && mentions("CUDA_ERROR_UNKNOWN"));
    CHECK(current_context() == nullptr);
    CHECK(computes(device, factor));
  }
  for (const char* function :
       {"cublasCreate", "cublasSetStream", "cublasSetWorkspace", "cublasSetMathMode", "cublasGemmEx"}) {
    SIMULATOR(gpusimInject)(function, 1, 14);
    CHECK_THROWS_WITH(check_product(cuda_device(1), small_product),
                      mentions(function) && mentions("CUBLAS_STATUS_INTERNAL_ERROR"));
  }
  check_product(cuda_device(1), small_product);
}

TEST_CASE("a download that fails leaves no copy behind to write to the caller's memory", "[runtime]") {
  if (lacks_simulator()) return;
  const Storage storage(cuda_device(), 4);
  int32_t host = 5;
  cuda_device().upload(storage.data(), &host, 4);
  SIMULATOR(gpusimInject)("cuStreamSynchronize", 1, 999);
  CHECK_THROWS(cuda_device().download(&host, storage.data(), 4));
  host = 6;
  cuda_device().synchronize();
  CHECK(host == 6);
}

TEST_CASE("matrix products take every layout that BLAS can", "[runtime]") {
  if (lacks_gpu()) return;
  using Strides = Product::Strides;
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64})
    for (const int64_t batch : {1, 3})
      for (const Strides a : {Strides{12, 4, 1}, Strides{0, 1, 3}})
        for (const Strides b : {Strides{20, 5, 1}, Strides{12, 1, 4}})
          check_product(cuda_device(), {dtype, batch, 2, 3, 4, a, b});
  check_product(cuda_device(), {DType::f32, 1, 1, 1, 5, {0, 1, 1}, {0, 1, 1}});
  check_product(cuda_device(), {DType::f32, 2, 4, 3, 1, {4, 1, 1}, {3, 1, 1}});
}

TEST_CASE("TF32 is used only when asked for", "[runtime]") {
  if (lacks_simulator()) return;
  const auto square = [](bool allow_tf32) {
    float x = 1 + 0x1p-20f;
    const Storage in(cuda_device(), 4), out(cuda_device(), 4);
    cuda_device().upload(in.data(), &x, 4);
    cuda_device().multiply({DType::f32, 1, 1, 1, 1, {0, 1, 1}, {0, 1, 1}, allow_tf32}, in.data(), in.data(),
                           out.data());
    cuda_device().download(&x, out.data(), 4);
    return x;
  };
  CHECK(square(false) == 1 + 0x1p-19f);
  CHECK(square(true) == 1);
}

TEST_CASE("cuBLAS leaves a GPU before it is given back, whichever GPU came last", "[.exit_order]") {
  if (lacks_simulator()) return;
  // The simulator fails the process if a handle is left at exit.
  check_product(cuda_device(1), small_product);
  CHECK(computes(cuda_device(0), 0.5));
}

TEST_CASE("without a driver there is no GPU, but there is source", "[.no_driver]") {
  CHECK(device_count() == 0);
  CHECK_THROWS_WITH(cuda_device(), mentions("no NVIDIA driver") && mentions("BRAZE_CUDA_DRIVER"));
  CHECK(!components()[0].found);
  CHECK_THAT(source(scale_add_relu(8)), mentions("__global__"));
}

TEST_CASE("the toolkit's stub is known for what it is", "[.stub_driver]") {
  if (const auto inject = SIMULATOR(gpusimInject))
    inject("cuInit", 1, static_cast<int>(Status::stub_library));
  CHECK_THROWS_WITH(cuda_device(), mentions("stub, not a driver"));
}

TEST_CASE("a driver without a GPU says so", "[.no_gpu]") {
  CHECK_THROWS_WITH(cuda_device(), mentions("found no GPU"));
  CHECK(components()[0].found);
  CHECK(!components()[1].found);
}

TEST_CASE("without a toolkit, messages name the missing package", "[.no_toolkit]") {
  CHECK(!nvrtc_available());
  CHECK_THROWS_WITH(computes(cuda_device(), 1), mentions("NVRTC was not found") && mentions("cuda-nvrtc"));
  CHECK_THROWS_WITH(check_product(cuda_device(), small_product), mentions("cuBLAS") && mentions("libcublas"));
}

TEST_CASE("missing builtins are named", "[.no_builtins]") {
  CHECK_THROWS_WITH(computes(cuda_device(), 1), mentions("cannot load libnvrtc-builtins.so.12.1"));
}

}  // namespace braze::detail::cuda::testing
