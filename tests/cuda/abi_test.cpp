// Compares runtime/cuda/abi.h with the toolkit's headers.

#include "runtime/cuda/abi.h"

#include <fmt/core.h>

#include "tests/support/catch.h"
#include "tests/support/skip.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>) && __has_include(<cublas_v2.h>) && \
    __has_include(<crt/host_defines.h>)
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

namespace braze::detail::cuda {
namespace {

/// The toolkit's name for a type of ours.
template <class T>
struct Theirs : std::type_identity<T> {};
template <class T>
struct Theirs<T*> : std::add_pointer<typename Theirs<T>::type> {};
template <class Result, class... Arguments>
struct Theirs<Result(Arguments...)>
    : std::type_identity<typename Theirs<Result>::type(typename Theirs<Arguments>::type...)> {};

#define SAME_TYPE(ours, theirs)                  \
  static_assert(sizeof(ours) == sizeof(theirs)); \
  template <>                                    \
  struct Theirs<ours> : std::type_identity<theirs> {}

SAME_TYPE(Context, CUcontext);
SAME_TYPE(ModuleHandle, CUmodule);
SAME_TYPE(FunctionHandle, CUfunction);
SAME_TYPE(Stream, CUstream);
SAME_TYPE(Event, CUevent);
SAME_TYPE(CapturedGraph, CUgraph);
SAME_TYPE(UserObject, CUuserObject);
SAME_TYPE(CaptureStatus, CUstreamCaptureStatus);
SAME_TYPE(CaptureMode, CUstreamCaptureMode);
SAME_TYPE(Status, CUresult);
SAME_TYPE(DeviceAttribute, CUdevice_attribute);
SAME_TYPE(JitOption, CUjit_option);
SAME_TYPE(nvrtc::ProgramHandle, nvrtcProgram);
SAME_TYPE(nvrtc::Result, nvrtcResult);
SAME_TYPE(cublas::Handle, cublasHandle_t);
SAME_TYPE(cublas::Result, cublasStatus_t);
SAME_TYPE(cublas::Operation, cublasOperation_t);
SAME_TYPE(cublas::DataType, cudaDataType);
SAME_TYPE(cublas::Compute, cublasComputeType_t);
SAME_TYPE(cublas::Math, cublasMath_t);
SAME_TYPE(cublas::Algorithm, cublasGemmAlgo_t);

template <class Ours>
constexpr bool same(Ours ours, typename Theirs<Ours>::type theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(same(Status::success, CUDA_SUCCESS));
static_assert(same(Status::deinitialized, CUDA_ERROR_DEINITIALIZED));
static_assert(same(Status::invalid_context, CUDA_ERROR_INVALID_CONTEXT));
static_assert(same(Status::context_is_destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED));
static_assert(same(Status::stream_capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
static_assert(same(Status::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(Status::stub_library, CUDA_ERROR_STUB_LIBRARY));
static_assert(same(Status::no_device, CUDA_ERROR_NO_DEVICE));
static_assert(same(Status::invalid_image, CUDA_ERROR_INVALID_IMAGE));
static_assert(same(Status::no_binary_for_gpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(Status::jit_compiler_not_found, CUDA_ERROR_JIT_COMPILER_NOT_FOUND));
static_assert(same(Status::unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION));
static_assert(same(Status::jit_compilation_disabled, CUDA_ERROR_JIT_COMPILATION_DISABLED));
static_assert(same(Status::invalid_source, CUDA_ERROR_INVALID_SOURCE));
static_assert(same(Status::system_driver_mismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH));
static_assert(same(DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(DeviceAttribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(event_disable_timing, CU_EVENT_DISABLE_TIMING));
static_assert(same(JitOption::error_log_buffer, CU_JIT_ERROR_LOG_BUFFER));
static_assert(same(JitOption::error_log_buffer_size, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(same(host_alloc_device_map, CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE));
static_assert(same(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE));
static_assert(same(CaptureStatus::invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED));
static_assert(same(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(user_object_no_sync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
static_assert(same(user_object_move, CU_GRAPH_USER_OBJECT_MOVE));
static_assert(same(nvrtc::Result::success, NVRTC_SUCCESS));
static_assert(same(nvrtc::Result::invalid_option, NVRTC_ERROR_INVALID_OPTION));
static_assert(same(nvrtc::Result::builtin_operation_failure, NVRTC_ERROR_BUILTIN_OPERATION_FAILURE));
static_assert(same(cublas::Result::success, CUBLAS_STATUS_SUCCESS));
static_assert(same(cublas::Result::not_initialized, CUBLAS_STATUS_NOT_INITIALIZED));
static_assert(same(cublas::Result::alloc_failed, CUBLAS_STATUS_ALLOC_FAILED));
static_assert(same(cublas::Result::execution_failed, CUBLAS_STATUS_EXECUTION_FAILED));
static_assert(same(cublas::Operation::plain, CUBLAS_OP_N));
static_assert(same(cublas::Operation::transposed, CUBLAS_OP_T));
static_assert(same(cublas::DataType::f16, CUDA_R_16F));
static_assert(same(cublas::DataType::bf16, CUDA_R_16BF));
static_assert(same(cublas::DataType::f32, CUDA_R_32F));
static_assert(same(cublas::DataType::f64, CUDA_R_64F));
static_assert(same(cublas::Compute::f32, CUBLAS_COMPUTE_32F));
static_assert(same(cublas::Compute::f64, CUBLAS_COMPUTE_64F));
static_assert(same(cublas::Compute::tf32, CUBLAS_COMPUTE_32F_FAST_TF32));
static_assert(same(cublas::Math::disallow_reduced_precision_reduction,
                   CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
static_assert(same(cublas::Algorithm::automatic, CUBLAS_GEMM_DEFAULT));

// A newer toolkit may move a name to another symbol. That fails the test, but not the build.
#define QUOTED(text) #text
#define COMPARE(name, symbol, ...)                                                            \
  {                                                                                           \
    INFO(#name);                                                                              \
    CHECK(std::string(QUOTED(name)) == #symbol);                                              \
    const auto has_type = []<class F>(F*) { return requires { static_cast<F*>(&::name); }; }; \
    CHECK(has_type(static_cast<Theirs<__VA_ARGS__>::type*>(nullptr)));                        \
  }

}  // namespace

TEST_CASE("each function has the symbol and the type that its header gives it", "[abi]") {
  CHECK(legacy_stream == reinterpret_cast<Address>(CU_STREAM_LEGACY));
  CHECK(per_thread_stream == reinterpret_cast<Address>(CU_STREAM_PER_THREAD));
  BRAZE_DRIVER_FUNCTIONS(COMPARE) {
    using namespace nvrtc;
    BRAZE_NVRTC_FUNCTIONS(COMPARE)
  }
  {
    using namespace cublas;
    BRAZE_CUBLAS_FUNCTIONS(COMPARE)
  }
}

}  // namespace braze::detail::cuda
#else
TEST_CASE("each function has the symbol and the type that its header gives it", "[abi]") {
  skipped(true, "the CUDA toolkit's headers");
}
#endif
