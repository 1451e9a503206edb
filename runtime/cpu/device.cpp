#include <cstring>
#include <utility>

#include "codegen/schedule/machine.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cpu/convolution.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cpu/jit.h"
#include "runtime/cpu/launcher.h"
#include "runtime/cpu/llvm.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/product.h"

namespace braze::detail {
namespace cpu {
namespace {

class CpuDevice final : public Device {
 public:
  /// Never destroyed: tensors with static lifetime may release their memory after any destructor.
  static CpuDevice& instance() {
    static CpuDevice& device = *new CpuDevice;
    return device;
  }

  const std::string& name() const override { return name_; }
  bool is_host() const override { return true; }
  const Machine& machine() const override { return cpu_machine; }

  void* allocate(size_t bytes) override { return allocator.allocate(bytes); }
  void release(void* memory, size_t bytes) noexcept override { allocator.release(memory, bytes); }

  void upload(void* memory, const void* host, size_t bytes) override { copy(memory, host, bytes); }
  void download(void* host, const void* memory, size_t bytes) override { copy(host, memory, bytes); }
  void synchronize() override {}

  int32_t take_fault() override { return take_launched_fault(); }

  std::vector<std::shared_ptr<Launcher>> compile_all(std::span<const Kernel* const> kernels) override {
    std::vector<std::shared_ptr<Launcher>> launchers;
    for (auto& [launch, code] : jit_compile(kernels, host_processor()))
      launchers.push_back(make_launcher(std::move(launch), std::move(code), allocator));
    return launchers;
  }

  std::shared_ptr<Launcher> prepare(const Convolution& convolution) override {
    return prepare_convolution(convolution);
  }

  void multiply(const Product& product, const void* a, const void* b, void* c) override {
    cpu::multiply(product, a, b, c);
  }

  Allocator allocator;

 private:
  static void copy(void* to, const void* from, size_t bytes) {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }

  std::string name_ = "cpu";
};

// Made before there are threads, so that no fork meets it half made.
[[maybe_unused]] const Device& made_at_start = CpuDevice::instance();

}  // namespace

void empty_pool() { CpuDevice::instance().allocator.empty_cache(); }

std::vector<Component> components() {
  return {llvm::component(), onednn_component(), isa_component(), threads_component()};
}

std::string source(const Kernel& kernel) { return print(key_of(kernel, host_processor())).text; }

}  // namespace cpu

Device& cpu_device() { return cpu::CpuDevice::instance(); }

}  // namespace braze::detail
