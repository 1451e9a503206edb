#include "runtime/cuda/cublas.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <utility>

#include "formats/files.h"
#include "ir/base/error.h"
#include "ir/base/locks.h"

namespace braze::detail::cuda {
namespace {

using namespace cublas;

DataType data_type(DType dtype) {
  if (!is_floating(dtype)) bug("cuBLAS was asked for a product of {}", short_name(dtype));
  if (is_half(dtype)) return dtype == DType::f16 ? DataType::f16 : DataType::bf16;
  return dtype == DType::f32 ? DataType::f32 : DataType::f64;
}

int narrow(int64_t size) {
  if (size > std::numeric_limits<int>::max())
    fail("a matrix product has a size or stride of {}; on a GPU the limit is 2^31 - 1", size);
  return static_cast<int>(size);
}

/// How cuBLAS, which is column-major, finds the transpose of a matrix.
struct BlasMatrix {
  Operation operation;
  int leading;
};

BlasMatrix transpose_of(const Product::Strides& strides, int64_t rows, int64_t columns) {
  if (strides.column == 1 && (strides.row >= columns || rows == 1))
    return {Operation::plain, narrow(std::max(strides.row, columns))};
  return {Operation::transposed, narrow(std::max(strides.column, rows))};
}

/// The workspace for a product, of the size that cuBLAS's manual recommends.
const Block& workspace_for(const ProductQueue& queue) {
  std::unique_ptr<Block>& block = queue.captured_workspace ? *queue.captured_workspace : queue.workspace;
  if (!block) block.swap(queue.workspace);
  const size_t mebibytes = queue.gpu.capability() >= 90 ? 32 : 4;
  if (!block) block = std::make_unique<Block>(queue.gpu.allocator(), mebibytes << 20, queue.stream);
  block->last_user = queue.stream;
  return *block;
}

/// The result of a call of cuBLAS, which is made again after Gpu::free_idle if memory may have been short.
/// cuBLAS reports that in several ways, since it also needs memory to start and to load its kernels.
template <class Call>
Result with_room(Gpu& gpu, const Call& call) {
  const Result result = call();
  if (result != Result::alloc_failed && result != Result::not_initialized &&
      result != Result::execution_failed)
    return result;
  gpu.free_idle();
  return call();
}

class Cublas {
 public:
  static Cublas& probe(Toolkit newest) {
    return newest == Toolkit::cuda12 ? instance<Toolkit::cuda12>() : instance<Toolkit::cuda13>();
  }

  void multiply(const ProductQueue& queue, const Product& product, const void* a, const void* b, void* c);

  Component component() const {
    return {"cuBLAS", problem_.empty(), problem_.empty() ? library_.path() : problem_};
  }

 private:
  template <Toolkit Newest>
  static Cublas& instance() {
    static Cublas& cublas =
        *new Cublas(Newest, [] { instance<Newest>().shut_down(); });  // Usable by exit handlers.
    return cublas;
  }

  Cublas(Toolkit newest, void (*exit_handler)());
  Handle handle_for(Gpu& gpu);
  void release_handles();
  void shut_down() noexcept;
  void check(Result result, const char* call) const {
    if (result != Result::success) fail("{} failed: {}", call, cublasGetStatusName(result));
  }

  BRAZE_CUBLAS_FUNCTIONS(BRAZE_DECLARE_FUNCTION)

  static constexpr size_t library_bytes = size_t{640} << 20;  ///< With cuBLASLt, which it loads.
  SharedLibrary library_;
  void (*exit_handler_)();
  std::string problem_;  ///< Why cuBLAS cannot be used, and what to do; empty if it can.
  Mutex mutex_;
  /// One for each GPU, or null after its release. With a workspace for each stream, results still repeat.
  std::map<Gpu*, Handle> handles_;
  Releasable releasable_{[this] { release_handles(); }, Releasable::Tier::kernels};
};

// One that was installed with the driver is known to suit it.
Cublas::Cublas(Toolkit newest, void (*exit_handler)())
    : library_("BRAZE_CUBLAS",
               toolkit_candidates("libcublas", newest, folder_of(Driver::probe().path()), "libcublasLt"),
               library_bytes),
      exit_handler_(exit_handler) {
  try {
    if (!library_.found())
      fail(
          "cuBLAS, which matrix products on a GPU need, was not found ({}). Install the CUDA toolkit 12 or "
          "13, or only cuBLAS: NVIDIA's package is libcublas, as is conda-forge's",
          library_.failure());
    BRAZE_CUBLAS_FUNCTIONS(BRAZE_BIND_FUNCTION)
  } catch (const Error& error) {
    problem_ = error.message();
  }
}

Handle Cublas::handle_for(Gpu& gpu) {
  if (const auto found = handles_.find(&gpu); found != handles_.end() && found->second) return found->second;
  Handle handle = nullptr;
  const Result result = with_room(gpu, [&] { return cublasCreate(&handle); });
  if (result == Result::not_initialized)
    fail(
        "cuBLAS ({}) could not start. The driver supports CUDA {}, and the GPU is sm_{}: if cuBLAS is too "
        "new for either, or memory is short, set BRAZE_CUBLAS to an older libcublas, or free some",
        library_.path(), gpu.driver().version(), gpu.capability());
  check(result, "cublasCreate");
  // Registered now, this runs before cuBLAS's own exit handlers, and before the context is released.
  if (handles_.insert_or_assign(&gpu, handle).second) std::atexit(exit_handler_);
  return handle;
}

void Cublas::release_handles() {
  const std::lock_guard lock(mutex_);
  for (auto& [gpu, handle] : handles_) {
    // A handle whose context has been reset cannot even be destroyed.
    if (!handle || !gpu->context().is_usable()) continue;
    const ContextScope scope = gpu->enter();
    const RelaxedCapture relaxed(gpu->driver());
    // cublasDestroy waits for the whole context.
    if (!gpu->streams().may_be_captured()) cublasDestroy(std::exchange(handle, nullptr));
  }
}

void Cublas::shut_down() noexcept {
  const std::lock_guard lock(mutex_);
  for (const auto& [gpu, handle] : handles_) {
    const Driver& driver = gpu->driver();
    Context context = gpu->context().handle();
    if (!handle || !gpu->context().is_usable() || driver.cuCtxPushCurrent(context) != Status::success)
      continue;
    cublasDestroy(handle);
    driver.cuCtxPopCurrent(&context);
  }
  handles_.clear();
}

void Cublas::multiply(const ProductQueue& queue, const Product& product, const void* a, const void* b,
                      void* c) {
  if (!problem_.empty()) throw Error(problem_);
  // Row-major C = A B is column-major C' = B' A'.
  const BlasMatrix left = transpose_of(product.b, product.k, product.n);
  const BlasMatrix right = transpose_of(product.a, product.m, product.k);
  const int m = narrow(product.m), n = narrow(product.n), k = narrow(product.k);
  const DataType type = data_type(product.dtype);
  const bool wide = product.dtype == DType::f64, tf32 = product.allow_tf32 && product.dtype == DType::f32;
  const Compute compute = wide ? Compute::f64 : tf32 ? Compute::tf32 : Compute::f32;
  const float one = 1;
  const double wide_one = 1, zero = 0;  // Its first bytes are a float's zero too.
  const void* alpha = wide ? static_cast<const void*>(&wide_one) : &one;

  // cuBLAS may allocate as it starts, and as it loads a kernel.
  const RelaxedCapture relaxed(queue.gpu.driver());
  const std::lock_guard lock(mutex_);
  const Block& workspace = workspace_for(queue);
  Handle handle = handle_for(queue.gpu);
  check(cublasSetMathMode(handle, Math::disallow_reduced_precision_reduction), "cublasSetMathMode");
  // Setting the stream forgets the workspace.
  check(cublasSetStream(handle, queue.stream), "cublasSetStream");
  check(cublasSetWorkspace(handle, reinterpret_cast<void*>(workspace.address), workspace.bytes),
        "cublasSetWorkspace");
  const auto single = [&] {
    return cublasGemmEx(handle, left.operation, right.operation, n, m, k, alpha, b, type, left.leading, a,
                        type, right.leading, &zero, c, type, n, compute, Algorithm::automatic);
  };
  const auto batched = [&] {
    return cublasGemmStridedBatchedEx(handle, left.operation, right.operation, n, m, k, alpha, b, type,
                                      left.leading, product.b.batch, a, type, right.leading, product.a.batch,
                                      &zero, c, type, n, product.m * product.n, narrow(product.batch),
                                      compute, Algorithm::automatic);
  };
  if (product.batch == 1)
    check(with_room(queue.gpu, single), "cublasGemmEx");
  else
    check(with_room(queue.gpu, batched), "cublasGemmStridedBatchedEx");
}

}  // namespace

void multiply(const ProductQueue& queue, const Product& product, const void* a, const void* b, void* c) {
  Cublas::probe(newest_for_gpu(queue.gpu.capability())).multiply(queue, product, a, b, c);
}

Component cublas_component(Toolkit newest) { return Cublas::probe(newest).component(); }

}  // namespace braze::detail::cuda
