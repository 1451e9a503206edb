// Calls that are captured in CUDA graphs, and the simulator's rules for that.

#include <braze/braze.h>

#include <algorithm>
#include <future>
#include <thread>

#include "ir/text/parser.h"
#include "runtime/cache/caches.h"
#include "runtime/compile/executor.h"
#include "runtime/exec/tensor.h"
#include "tests/cuda/driver_calls.h"

namespace braze::detail::cuda::testing {
namespace {

using Floats = std::vector<float>;
using Data = std::vector<Datum>;

constexpr int global_mode = 0, unsupported = 900, invalidated = 901;

bool has_memory_node(void* graph) {
  constexpr int allocation = 10, release = 11;
  size_t count = 0;
  call_driver("cuGraphGetNodes", graph, static_cast<void**>(nullptr), &count);
  std::vector<void*> nodes(count);
  if (count > 0) call_driver("cuGraphGetNodes", graph, nodes.data(), &count);
  return std::ranges::any_of(nodes, [](void* node) {
    int type = 0;
    call_driver("cuGraphNodeGetType", node, &type);
    return type == allocation || type == release;
  });
}

/// What `body` queues on a stream, as an executable graph. The graph that it was made from is gone.
struct Replay {
  template <class Body>
  Replay(const OwnStream& on, const Body& body) : stream(on.handle) {
    void* graph = nullptr;
    call_driver("cuStreamBeginCapture_v2", stream, global_mode);
    body();
    call_driver("cuStreamEndCapture", stream, &graph);
    has_memory_nodes = has_memory_node(graph);
    call_driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
    call_driver("cuGraphDestroy", graph);
  }
  ~Replay() { driver_status("cuGraphExecDestroy", executable); }
  void operator()() const { call_driver("cuGraphLaunch", executable, stream); }

  void *stream, *executable = nullptr;
  bool has_memory_nodes = false;
};

Tensor matrix(const Floats& values, Device& device) {
  const Tensor tensor = Tensor::empty(TensorType::contiguous(DType::f32, {2, 2}), device);
  device.upload(tensor.data(), values.data(), 16);
  return tensor;
}

Floats floats_of(const Datum& tensor) {
  Floats values(4);
  Tensor(tensor).device().download(values.data(), Tensor(tensor).data(), 16);
  return values;
}

detail::Executor function_of(const std::string& body) {
  return detail::Executor(parse_graph("graph(%x : Tensor):\n" + body + "\nreturn (%y)\n"));
}

/// Has scratch memory, a library call and a kernel.
const std::string square_and_add = "%p : Tensor = aten::mm(%x, %x)\n%y : Tensor = aten::add(%p, %x)";

}  // namespace

TEST_CASE("on an idle stream, a warm call is captured without waiting or allocating, and replays on new data",
          "[capture]") {
  if (lacks_gpu()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  Device& device = cuda_device(0, stream.handle);
  const detail::Executor function = function_of(square_and_add);
  const Data x = {matrix({0, 0, 0, 0}, device)}, y = {matrix({0, 0, 0, 0}, device)};
  function.call_into(x, y, device);
  function.call_into(y, x, device);
  device.synchronize();

  const bool simulated = driver_symbol("gpusimCallCount") != nullptr;
  const auto costs = [&] { return simulated ? simulator_status().host_waits + calls("cuMemAlloc") : 0; };
  const uint64_t before = costs();
  const Replay replay(stream, [&] {
    function.call_into(x, y, device);
    function.call_into(y, x, device);
  });
  CHECK(costs() == before);

  device.upload(Tensor(x[0]).data(), Floats{1, 0, 0, 2}.data(), 16);
  CHECK(floats_of(y[0]) == Floats{0, 0, 0, 0});
  replay();
  CHECK(floats_of(x[0]) == Floats{6, 0, 0, 42});
  replay();
  CHECK(floats_of(y[0]) == Floats{42, 0, 0, 1806});
}

TEST_CASE("a traced function is captured as the manual shows", "[capture]") {
  if (lacks_gpu()) return;
  const OwnStream own(0);
  const ContextScope scope = own.gpu.enter();
  const int CU_STREAM_CAPTURE_MODE_GLOBAL = global_mode;
  const auto cuStreamBeginCapture = [](auto... all) { call_driver("cuStreamBeginCapture_v2", all...); };
  const auto cuStreamEndCapture = [](auto... all) { call_driver("cuStreamEndCapture", all...); };
  void *stream = own.handle, *graph = nullptr, *executable = nullptr;
  const auto step = braze::jit([](braze::Expr x, braze::Expr w) { return x * w; });

  const braze::OnDevice on(braze::Device::cuda(0, stream));
  const braze::Tensor x = braze::Tensor::of({1.f}).to(braze::Device::cuda(0, stream)), &out = x;
  const braze::Tensor w = braze::Tensor::of({3.f}).to(x.device());
  step.into(out, x, w);
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  step.into(out, x, w);
  cuStreamEndCapture(stream, &graph);

  call_driver("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  for (int replay = 0; replay < 2; ++replay) call_driver("cuGraphLaunch", executable, stream);
  CHECK(out.item() == 27);
  call_driver("cuGraphExecDestroy", executable);
  call_driver("cuGraphDestroy", graph);
}

TEST_CASE("a graph keeps its kernels and memory for exactly as long as it lives", "[capture]") {
  if (lacks_simulator()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  Device& device = cuda_device(0, stream.handle);
  release_caches();
  const GpusimStatus before = simulator_status();
  {
    Data result;
    std::optional<Replay> replay;
    {
      const detail::Executor function = function_of(square_and_add);
      const Data x = {matrix({1, 0, 0, 2}, device)};
      function.compile(x, device);  // So the capture finds no block in the pool, and no cuBLAS handle.
      replay.emplace(stream, [&] { result = function.call(function.call(x, device), device); });
    }
    release_caches();
    std::vector<Tensor> others;
    for (int i = 0; i < 4; ++i) others.push_back(matrix({7, 7, 7, 7}, device));
    (*replay)();
    replay.reset();  // The launch is still queued.
    CHECK(floats_of(result[0]) == Floats{6, 0, 0, 42});
    for (const Tensor& other : others) CHECK(floats_of(other) == Floats{7, 7, 7, 7});
  }
  release_caches();
  CHECK(simulator_status().allocations == before.allocations);
  CHECK(simulator_status().modules == before.modules);
}

TEST_CASE("a capture may be the first to need cuBLAS, and its graph has no memory nodes",
          "[capture][first_product]") {
  if (lacks_gpu()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  Device& device = cuda_device(0, stream.handle);
  release_caches();
  const detail::Executor function = function_of(square_and_add);
  const Data x = {matrix({1, 0, 0, 2}, device)}, y = {matrix({0, 0, 0, 0}, device)};
  function.compile_into(x, y, device);
  const Replay replay(stream, [&] { function.call_into(x, y, device); });
  CHECK(!replay.has_memory_nodes);
  replay();
  CHECK(floats_of(y[0]) == Floats{2, 0, 0, 6});
}

TEST_CASE("a capture takes over a stream's workspace only once earlier products are done", "[capture]") {
  if (lacks_gpu()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  const Driver& driver = stream.gpu.driver();
  Device& device = cuda_device(0, stream.handle);
  const detail::Executor function = function_of(square_and_add);
  const Data x = {matrix({1, 0, 0, 2}, device)}, y = {matrix({0, 0, 0, 0}, device)};
  function.call_into(x, y, device);
  Event earlier = nullptr;
  REQUIRE(driver.cuEventCreate(&earlier, event_disable_timing) == Status::success);
  CHECK(driver.cuEventRecord(earlier, static_cast<Stream>(stream.handle)) == Status::success);
  function.call_into(x, y, device);
  const Replay replay(stream, [&] { function.call_into(x, y, device); });
  CHECK(driver.cuEventQuery(earlier) == Status::success);
  driver.cuEventDestroy(earlier);
}

TEST_CASE("release_caches on another thread leaves a capture valid, and its cuBLAS alive", "[capture]") {
  if (lacks_gpu()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  Device& device = cuda_device(0, stream.handle);
  const detail::Executor function = function_of(square_and_add);
  const Data x = {matrix({1, 0, 0, 2}, device)}, y = {matrix({0, 0, 0, 0}, device)};
  function_of("%y : Tensor = aten::mm(%x, %x)").call(x, device);
  function.compile_into(x, y, device);
  matrix({0, 0, 0, 0}, cuda_device());
  const Replay replay(stream, [&] {
    function.call_into(x, y, device);
    CHECK_NOTHROW(std::async(std::launch::async, release_caches).get());
  });
  replay();
  CHECK(floats_of(y[0]) == Floats{2, 0, 0, 6});
}

TEST_CASE("what cannot be replayed is refused, and leaves the capture valid", "[capture]") {
  if (lacks_gpu()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  Device& device = cuda_device(0, stream.handle);
  const Data x = {matrix({1, 2, 3, 4}, device)};
  const detail::Executor cold = function_of(square_and_add),
                         random = function_of("%y : Tensor = aten::rand_like(%x)"),
                         reads = function_of(
                             "%s : Tensor = aten::sum(%x)\n%n : Scalar = aten::item(%s)\n"
                             "%y : Tensor = aten::mul(%x, %n)");
  random.call(x, device);
  reads.call(x, device);
  const Replay replay(stream, [&] {
    CHECK_THROWS_WITH(cold.call(x, device), mentions("only a warm call"));
    CHECK_THROWS_WITH(random.call(x, device), mentions("every replay would draw the same"));
    CHECK_THROWS_WITH(reads.call(x, device), mentions("cannot read a tensor"));
    CHECK_THROWS_WITH(matrix({0, 0, 0, 0}, device), mentions("cannot copy from the host"));
    CHECK_THROWS_WITH(device.synchronize(), mentions("cannot wait"));
  });
}

TEST_CASE("the simulator invalidates a capture where CUDA does", "[capture]") {
  if (lacks_simulator()) return;
  const OwnStream stream(0);
  const ContextScope scope = stream.gpu.enter();
  const auto ends_with = [&](int mode, const auto& body) {
    void* graph = nullptr;
    call_driver("cuStreamBeginCapture_v2", stream.handle, mode);
    body();
    const int status = driver_status("cuStreamEndCapture", stream.handle, &graph);
    if (graph) call_driver("cuGraphDestroy", graph);
    return status;
  };
  const auto allocate = [&] {
    const ContextScope own = stream.gpu.enter();
    Address address = 0;
    if (driver_status("cuMemAlloc_v2", &address, size_t{4}) == 0) driver_status("cuMemFree_v2", address);
  };
  const auto elsewhere = [&] { std::thread(allocate).join(); };
  constexpr int thread_mode = 1, relaxed_mode = 2;
  CHECK(ends_with(global_mode, allocate) == invalidated);
  CHECK(ends_with(global_mode, elsewhere) == invalidated);
  CHECK(ends_with(thread_mode, allocate) == invalidated);
  CHECK(ends_with(thread_mode, elsewhere) == 0);
  CHECK(ends_with(relaxed_mode, allocate) == 0);
  CHECK(ends_with(relaxed_mode, [] { CHECK(driver_status("cuCtxSynchronize") == unsupported); }) ==
        invalidated);
  CHECK(ends_with(relaxed_mode, [&] {
          CHECK(driver_status("cuStreamSynchronize", stream.handle) == unsupported);
          CHECK_THROWS_WITH(cuda_device(0, stream.handle).recording(), mentions("invalidated"));
        }) == invalidated);
  CHECK(driver_status("cuStreamBeginCapture_v2", static_cast<void*>(nullptr), global_mode) == unsupported);
}

}  // namespace braze::detail::cuda::testing
