#include <array>
#include <map>

#include "codegen/cuda/printer.h"
#include "codegen/schedule/machine.h"
#include "ir/base/error.h"
#include "ir/base/locks.h"
#include "runtime/cuda/capture.h"
#include "runtime/cuda/cublas.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/gpu.h"

namespace braze::detail {
namespace cuda {
namespace {

Address address_of(const void* memory) { return reinterpret_cast<uintptr_t>(memory); }

/// Uploads are staged until a stream has this much waiting.
constexpr size_t most_staged_bytes = size_t{4} << 20;

/// Calls `work` with the context current, and with the stream's resources, for it to queue something.
template <class Work>
void queue_on(Gpu& gpu, Stream stream, const Work& work) {
  const ContextScope scope = gpu.enter();
  Streams& streams = gpu.streams();
  const std::shared_ptr<StreamResources> resources = streams.resources(stream);
  try {
    work(*resources);
  } catch (...) {
    streams.mark(stream, *resources);  // The call will not reach its end.
    throw;
  }
  streams.note_work(stream, *resources);
}

class KernelLauncher final : public Launcher {
 public:
  KernelLauncher(Gpu& gpu, Stream stream, std::shared_ptr<const Modules::Loaded> loaded, const Kernel& kernel)
      : gpu_(gpu), stream_(stream), loaded_(std::move(loaded)), launch_(launch_of(loaded_->source, kernel)) {}

  void launch(std::span<void* const> buffers, std::span<const uint64_t> scalars) override {
    std::array<Address, most_arguments> addresses;
    std::array<const void*, most_arguments> pointers;
    Address fault_flag = 0;
    size_t count = 0;
    for (; count < launch_.displacements.size(); ++count) {
      addresses[count] = address_of(buffers[count]) + launch_.displacements[count];
      pointers[count] = &addresses[count];
    }
    for (const uint64_t& scalar : scalars.first(launch_.scalars)) pointers[count++] = &scalar;
    if (launch_.takes_fault_flag) pointers[count++] = &fault_flag;
    for (const int64_t& parameter : launch_.parameters) pointers[count++] = &parameter;
    const Driver& driver = gpu_.driver();
    const auto launch_once = [&] {
      return driver.cuLaunchKernel(loaded_->function.get(), launch_.grid[0], launch_.grid[1], 1,
                                   launch_.block, 1, 1, 0, stream_, const_cast<void**>(pointers.data()),
                                   nullptr);
    };
    queue_on(gpu_, stream_, [&](const StreamResources& resources) {
      fault_flag = resources.fault_flag();
      driver.check(gpu_.with_room(launch_once), "cuLaunchKernel");
    });
  }

 private:
  Gpu& gpu_;
  Stream stream_;
  std::shared_ptr<const Modules::Loaded> loaded_;
  Launch launch_;
};

/// One stream of one GPU.
class StreamDevice final : public Device {
 public:
  StreamDevice(Gpu& gpu, Stream stream) : gpu_(gpu), driver_(gpu.driver()), stream_(stream) {}

  const std::string& name() const override { return gpu_.context().name(); }
  bool is_host() const override { return false; }
  const Machine& machine() const override { return cuda_machine; }

  void* allocate(size_t bytes) override {
    return reinterpret_cast<void*>(gpu_.allocator().allocate(bytes, stream_));
  }
  void release(void* memory, size_t bytes) noexcept override {
    gpu_.allocator().release(address_of(memory), bytes, stream_);
  }

  void upload(void* memory, const void* host, size_t bytes) override {
    if (bytes == 0) return;
    bool is_staged = false;
    queue_on(gpu_, stream_, [&](StreamResources& resources) {
      refuse_in_capture("copy from the host");
      // The driver may read any host memory as late as when the copy runs. So it gets a copy that is kept
      // until then, or the call waits.
      StreamResources::Staged staged;
      const auto* source = static_cast<const std::byte*>(host);
      is_staged = resources.staged_bytes() + bytes <= most_staged_bytes;
      if (is_staged) source = staged.emplace_back(source, source + bytes).data();
      driver_.check(driver_.cuMemcpyHtoDAsync(address_of(memory), source, bytes, stream_),
                    "cuMemcpyHtoDAsync");
      resources.keep_staged(staged);
    });
    if (is_staged)
      mark();
    else
      synchronize();
  }

  void download(void* host, const void* memory, size_t bytes) override {
    const ContextScope scope = gpu_.enter();
    refuse_in_capture("read a tensor, as control flow that depends on data does,");
    if (bytes > 0)
      driver_.check(driver_.cuMemcpyDtoHAsync(host, address_of(memory), bytes, stream_), "cuMemcpyDtoHAsync");
    synchronize();
  }

  void synchronize() override {
    const ContextScope scope = gpu_.enter();
    refuse_in_capture("wait for the GPU");
    const RelaxedCapture relaxed(driver_);
    const std::shared_ptr<StreamResources> resources = gpu_.streams().find(stream_);
    StreamResources::Staged staged = resources ? resources->take_staged() : StreamResources::Staged();
    const Status status = driver_.cuStreamSynchronize(stream_);
    if (status != Status::success) {
      // The caller will free host memory that a queued copy uses. After this, that copy has run or never
      // will.
      driver_.cuStreamSynchronize(stream_);
      if (resources) resources->keep_staged(staged);
    }
    driver_.check(status, "cuStreamSynchronize");
    mark();
  }

  /// Every call ends with this, while it still holds its memory and kernels, so the stream is marked here.
  int32_t take_fault() override {
    if (gpu_.context().is_closed()) return 0;
    gpu_.context().require();
    mark();
    return gpu_.streams().take_fault(stream_);
  }

  Recording* recording() override {
    if (!captures_.is_possible()) return nullptr;
    const ContextScope scope = gpu_.enter();
    return captures_.current();
  }

  std::vector<std::shared_ptr<Launcher>> compile_all(std::span<const Kernel* const> kernels) override {
    std::vector<std::shared_ptr<Launcher>> launchers;
    for (const auto& loaded : gpu_.modules().functions(kernels))
      launchers.push_back(
          std::make_shared<KernelLauncher>(gpu_, stream_, loaded, *kernels[launchers.size()]));
    return launchers;
  }

  void multiply(const Product& product, const void* a, const void* b, void* c) override {
    queue_on(gpu_, stream_, [&](StreamResources& resources) {
      cuda::multiply({gpu_, stream_, resources.workspace, captures_.current_workspace()}, product, a, b, c);
    });
  }

 private:
  void mark() {
    if (is_default(stream_)) return;
    const ContextScope scope = gpu_.enter();
    if (const auto resources = gpu_.streams().find(stream_))
      driver_.check(gpu_.streams().mark(stream_, *resources), "cuEventRecord");
  }

  /// Asking first leaves the caller's capture valid.
  void refuse_in_capture(const char* action) const {
    if (captures_.is_capturing())
      fail("cannot {} while the stream is being captured in a CUDA graph", action);
  }

  Gpu& gpu_;
  const Driver& driver_;
  Stream stream_;
  Captures captures_{gpu_, stream_, *this};
};

void check_stream(const Gpu& gpu, Stream stream) {
  if (address_of(stream) == per_thread_stream)
    fail(
        "CU_STREAM_PER_THREAD is a different stream on each thread, so it cannot order a device's work. Pass "
        "a stream made by cuStreamCreate");
  const ContextScope scope = gpu.enter();
  Context context = nullptr;
  gpu.driver().check(gpu.driver().cuStreamGetCtx(stream, &context), "cuStreamGetCtx");
  if (context != gpu.context().handle())
    fail("the stream does not belong to the primary context of {}", gpu.context().name());
}

Component gpu_component(const Driver& driver) {
  try {
    if (!driver.problem().empty())
      return {"GPU", false, driver.path().empty() ? "needs the driver" : driver.problem()};
    std::string detail;
    for (int ordinal = 0; ordinal < driver.device_count(); ++ordinal)
      detail += fmt::format("{}cuda:{} is {}", ordinal ? "; " : "", ordinal, Gpu::describe(ordinal));
    return {"GPU", true, detail};
  } catch (const Error& error) {
    return {"GPU", false, error.message()};
  }
}

}  // namespace

std::vector<Component> components() {
  const Driver& driver = Driver::probe();
  const bool found = !driver.path().empty();
  const Component gpu = gpu_component(driver);
  const Toolkit newest = gpu.found ? newest_for_first_gpu() : Toolkit::cuda13;
  return {{"CUDA driver", found,
           found ? fmt::format("{}, {}", driver.version(), driver.path()) : driver.problem()},
          gpu,
          nvrtc_component(newest),
          cublas_component(newest)};
}

int device_count() {
  const ForkDelay delay;
  return Driver::probe().device_count();
}

std::string source(const Kernel& kernel) { return print(key_of(kernel)).text; }

std::pair<int64_t, int> launch_size(const Kernel& kernel) {
  const Launch launch = launch_of(print(key_of(kernel)), kernel);
  return {int64_t{launch.grid[0]} * launch.grid[1], static_cast<int>(launch.block)};
}

}  // namespace cuda

Device& cuda_device(int ordinal, void* stream) {
  const ForkDelay delay;
  static Mutex mutex;
  // Never destroyed: a tensor in static storage may refer to its device during exit.
  static auto& devices = *new std::map<std::pair<cuda::Gpu*, void*>, cuda::StreamDevice>;
  cuda::Gpu& gpu = cuda::Gpu::get(ordinal);
  const auto handle = static_cast<cuda::Stream>(stream);
  if (handle) cuda::check_stream(gpu, handle);
  const std::lock_guard lock(mutex);
  return devices.try_emplace({&gpu, stream}, gpu, handle).first->second;
}

}  // namespace braze::detail
