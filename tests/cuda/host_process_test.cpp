// braze as a guest in a process that has streams, captures, libraries and resets of its own.

#include <braze/braze.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <future>
#include <optional>
#include <thread>

#include "runtime/exec/tensor.h"
#include "tests/cuda/driver_calls.h"

namespace braze::detail::cuda::testing {
namespace {

braze::Tensor twos(braze::Device device) { return braze::Tensor::of({2.f}).to(device); }

/// A library call and a kernel: x x + x, of one element.
auto square_plus_self() {
  return braze::jit([](braze::Expr x) {
    const braze::Expr matrix = braze::op("unsqueeze", x, 0);
    return matmul(matrix, matrix) + x;
  });
}

/// While it lives, another thread captures a stream in the strictest mode, with no call of braze.
class ForeignCapture {
 public:
  explicit ForeignCapture(unsigned stream_flags) : stream_(0, stream_flags) {
    const std::future<void> begun = begun_.get_future();
    thread_ = std::thread([this] {
      const ContextScope scope = stream_.gpu.enter();
      void* graph = nullptr;
      status_ = driver_status("cuStreamBeginCapture_v2", stream_.handle, 0);
      begun_.set_value();
      may_end_.get_future().wait();
      if (status_ == 0) status_ = driver_status("cuStreamEndCapture", stream_.handle, &graph);
      if (graph) driver_status("cuGraphDestroy", graph);
    });
    begun.wait();
  }
  ~ForeignCapture() { ends_valid(); }

  bool ends_valid() {
    if (thread_.joinable()) {
      may_end_.set_value();
      thread_.join();
    }
    return status_ == 0;
  }

 private:
  OwnStream stream_;
  std::promise<void> begun_, may_end_;
  std::thread thread_;
  int status_ = -1;
};

/// A folder of copies of libraries, as pip installs them.
struct PackageFolder {
  PackageFolder() { std::filesystem::create_directory(path); }
  ~PackageFolder() { std::filesystem::remove_all(path); }

  std::string add(const char* file, const char* name) const {
    std::filesystem::copy_file(file, path / name);
    return path / name;
  }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("braze-package-{}", getpid());
};

void load_locally(const std::string& path) {
  REQUIRE(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr);
}

std::string found_for(const std::string& name) {
  for (const Component& component : components())
    if (component.name == name) return component.detail;
  return "";
}

void multiply_once() {
  Device& device = cuda_device();
  float x = 3;
  const Storage in(device, 4), out(device, 4);
  device.upload(in.data(), &x, 4);
  device.multiply({DType::f32, 1, 1, 1, 1, {0, 1, 1}, {0, 1, 1}}, in.data(), in.data(), out.data());
  device.download(&x, out.data(), 4);
  CHECK(x == 9);
}

/// Unlike lacks_simulator(), it does not open NVRTC.
bool lacks_simulated_driver() { return skipped(!driver_symbol("gpusimSet"), "the simulator"); }

void reset_device() { call_driver("cuDevicePrimaryCtxReset_v2", 0); }

/// What any call of the CUDA runtime does after a reset.
void revive_device() {
  void* context = nullptr;
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
}

}  // namespace

TEST_CASE("streams share a few resources, which release_caches frees", "[guest]") {
  if (lacks_simulator()) return;
  const auto f = square_plus_self();
  braze::release_caches();
  const GpusimStatus before = simulator_status();
  for (int i = 0; i < 40; ++i) {
    const OwnStream stream(0);
    CHECK(f(twos(braze::Device::cuda(0, stream.handle))).item() == 6);
  }
  const GpusimStatus during = simulator_status();
  CHECK(during.library_handles <= before.library_handles + 1);
  CHECK(during.host_allocations <= before.host_allocations + 8);
  CHECK(during.events <= before.events + 8);
  CHECK(during.allocated_bytes < before.allocated_bytes + 9 * (32 << 20));

  braze::release_caches();
  const GpusimStatus after = simulator_status();
  CHECK(after.library_handles == 0);
  CHECK(after.host_allocations == 0);
  CHECK(after.events == 0);
  CHECK(after.allocations == before.allocations);
  CHECK(f(twos(braze::Device::cuda())).item() == 6);
}

TEST_CASE("a fault stays with its stream when its resources go", "[guest]") {
  if (lacks_simulator()) return;
  const auto divide =
      braze::jit([](braze::Expr a, braze::Expr b) { return braze::op("floor_divide", a, b); });
  const auto run = [&](const OwnStream& stream, int64_t divisor) {
    const braze::Device device = braze::Device::cuda(0, stream.handle);
    divide(braze::Tensor::of<int64_t>({1}).to(device), braze::Tensor::of<int64_t>({divisor}).to(device));
    return device;
  };
  const OwnStream faulty(0);
  const braze::Device device = run(faulty, 0);
  SECTION("to other streams") {
    for (int i = 0; i < 20; ++i) run(OwnStream(0), 1).synchronize();
  }
  SECTION("to the driver") { braze::release_caches(); }
  CHECK_THROWS_WITH(device.synchronize(), mentions("zero"));
  CHECK_NOTHROW(device.synchronize());
}

TEST_CASE("freeing memory and kernels waits for their work, and leaves another thread's capture valid",
          "[guest]") {
  if (lacks_gpu()) return;
  braze::release_caches();
  const OwnStream stream(0);
  const braze::Device device = braze::Device::cuda(0, stream.handle);
  const braze::Tensor here = braze::jit([](braze::Expr x) { return x * x * x; })(twos(device)),
                      there = braze::jit([](braze::Expr x) { return -x; })(twos(braze::Device::cuda()));
  const bool is_blocking = GENERATE(false, true);
  ForeignCapture capture(is_blocking ? 0 : 1);
  const int64_t pooled = braze::statistics().pooled_bytes;
  std::optional<braze::Tensor> large;
  SECTION("on request") { CHECK_NOTHROW(braze::release_caches()); }
  SECTION("past the limit") {
    const auto limits = cache_limits();
    set_cache_limits({.pooled_bytes = 0});
    CHECK_NOTHROW(large = braze::Tensor::empty({12345}, DType::f32, device));
    set_cache_limits(limits);
  }
  // Beside the capture of a blocking stream the default stream cannot be waited for, so its block stays.
  CHECK(braze::statistics().pooled_bytes < pooled);
  CHECK(here.item() == 8);
  CHECK(capture.ends_valid());
  CHECK(there.item() == -2);
}

TEST_CASE("caches may be released while threads come and go on streams", "[guest]") {
  if (lacks_gpu()) return;
  const auto f = square_plus_self();
  const std::array<OwnStream, 3> streams = {OwnStream(0), OwnStream(0), OwnStream(0)};
  std::vector<std::future<int>> results;
  for (void* stream : {streams[0].handle, streams[1].handle, streams[2].handle, streams[2].handle, {}})
    results.push_back(std::async(std::launch::async, [&f, stream] {
      int right = 0;
      for (int i = 0; i < 4; ++i) {
        const braze::Tensor result = f(twos(braze::Device::cuda(0, stream)));
        f(twos(result.device()));  // Its memory is in the pool while its work is queued.
        if (i % 2 == 0) braze::release_caches();
        right += result.item() == 6;
      }
      return right;
    }));
  for (std::future<int>& right : results) CHECK(right.get() == 4);
}

TEST_CASE("what runs out of memory frees the pool and tries again", "[guest]") {
  if (lacks_simulator()) return;
  const braze::Device gpu = braze::Device::cuda();
  braze::release_caches();
  const auto product = square_plus_self();
  const auto fresh = braze::jit([](braze::Expr x) { return sin(x - x) + x; });
  const braze::Tensor x = twos(gpu), out = braze::Tensor::empty({1, 1}, DType::f32, gpu);
  const auto with_full_pool = [&](const auto& body) {
    braze::Tensor::empty({1 << 20}, DType::f32, gpu);
    const Setting full("GPUSIM_MEMORY", std::to_string(simulator_status().allocated_bytes).c_str());
    body();
  };
  with_full_pool([&] { CHECK_NOTHROW(fresh.compile(x)); });
  product.into(out, x);
  with_full_pool([&] { CHECK_NOTHROW(product.into(out, x)); });
  CHECK(out.item() == 6);

  for (const auto& [function, code] : {std::pair("cuModuleGetFunction", 2),
                                       {"cuLaunchKernel", 2},
                                       {"cuEventCreate", 2},
                                       {"cublasCreate", 3}}) {
    INFO(function);
    braze::release_caches();
    SIMULATOR(gpusimInject)(function, 1, code);
    CHECK(product(x).item() == 6);
  }
}

TEST_CASE("the source of an upload may change once it returns, and only a large one waits", "[guest]") {
  if (lacks_gpu()) return;
  const size_t count = GENERATE(1, 2 << 20);
  std::vector<int32_t> host(count, 5);
  const Storage storage(cuda_device(), count * 4);
  cuda_device().synchronize();
  const auto waits = [] { return driver_symbol("gpusimSet") ? simulator_status().host_waits : 0; };
  const uint64_t before = waits();
  cuda_device().upload(storage.data(), host.data(), count * 4);
  if (count == 1) CHECK(waits() == before);
  host.back() = 6;
  cuda_device().download(host.data(), storage.data(), count * 4);
  CHECK(host.back() == 5);
}

// The simulator fails each of these processes if anything that a reset destroyed is used, at exit too.

TEST_CASE("after a reset, old tensors are refused and new ones work", "[.reset]") {
  if (lacks_gpu()) return;
  const auto f = square_plus_self();
  for (const bool is_revived : {false, true}) {
    const braze::Device old_gpu = braze::Device::cuda();
    const braze::Tensor old = twos(old_gpu);
    REQUIRE(f(old).item() == 6);
    reset_device();
    if (is_revived) revive_device();
    CHECK_THROWS_WITH(old.item(), mentions("cuda:0 has been reset"));
    CHECK_THROWS_WITH(f(old), mentions("has been reset"));
    CHECK_THROWS_WITH(braze::Tensor::empty({1}, DType::f32, old_gpu), mentions("has been reset"));
    CHECK_THROWS_WITH(old_gpu.synchronize(), mentions("has been reset"));
    if (is_revived) braze::release_caches();

    const braze::Device gpu = braze::Device::cuda();
    CHECK(gpu.name() == "cuda:0");
    CHECK(old_gpu.ordinal() == 0);
    CHECK(f(twos(gpu)).item() == 6);
    const braze::OnDevice on(gpu);
    CHECK_THROWS_WITH(f(old), mentions("before cudaDeviceReset()"));
  }
}

TEST_CASE("a reset may be the last thing that a program does", "[.reset_at_exit]") {
  if (lacks_gpu()) return;
  static const auto f = square_plus_self();
  void* stream = nullptr;
  {
    const ContextScope scope = Gpu::get(0).enter();
    call_driver("cuStreamCreate", &stream, 1u);
  }
  static const braze::Tensor kept = f(twos(braze::Device::cuda(0, stream)));
  CHECK(kept.item() == 6);
  reset_device();
}

TEST_CASE("the cuBLAS and NVRTC that the process has are used", "[.loaded_libraries]") {
  if (lacks_simulated_driver()) return;
  const PackageFolder folder;
  const std::string cublas = folder.add(BRAZE_CUBLAS_STAND_IN, "libcublas.so.13"),
                    nvrtc = folder.add(BRAZE_NVRTC_12_STAND_IN, "libnvrtc.so.12");
  load_locally(cublas);
  load_locally(nvrtc);
  CHECK(found_for("cuBLAS") == cublas);
  CHECK_THAT(found_for("NVRTC"), mentions(nvrtc));
  multiply_once();
}

TEST_CASE("with only cuBLASLt in the process, the cuBLAS beside it is used", "[.loaded_companion]") {
  if (lacks_simulated_driver()) return;
  const PackageFolder folder;
  const std::string cublas = folder.add(BRAZE_CUBLAS_STAND_IN, "libcublas.so.13");
  load_locally(folder.add(BRAZE_CUBLAS_LT_STAND_IN, "libcublasLt.so.13"));
  CHECK(found_for("cuBLAS") == cublas);
  multiply_once();
}

TEST_CASE("no cuBLAS is loaded on top of a cuBLASLt that is not its own", "[.lone_companion]") {
  if (lacks_simulated_driver()) return;
  load_locally(BRAZE_CUBLAS_LT_STAND_IN);
  CHECK_THAT(found_for("cuBLAS"), mentions("libcublas.so.12"));
  multiply_once();
}

TEST_CASE("an old driver or GPU gets the libraries of CUDA 12", "[.old_driver][.old_gpu]") {
  if (lacks_simulated_driver()) return;
  load_locally(BRAZE_CUBLAS_STAND_IN);  // Even where the process has one that cannot work.
  CHECK(found_for("NVRTC").starts_with("12."));
  CHECK_THAT(found_for("cuBLAS"), mentions("libcublas.so.12"));
  multiply_once();
}

}  // namespace braze::detail::cuda::testing
