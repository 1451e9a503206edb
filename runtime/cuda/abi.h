#pragma once

// The parts of cuda.h, nvrtc.h and cublas_api.h that braze uses, declared here so that it builds without a
// toolkit. tests/cuda/abi_test.cpp compares them with those headers.

#include <cstddef>
#include <cstdint>
#include <type_traits>

// Each list of functions has rows of name, exported symbol and type. Where a header adds a suffix to a name,
// the symbol without it is an older interface.
#define BRAZE_DECLARE_FUNCTION(name, symbol, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
#define BRAZE_BIND_FUNCTION(name, symbol, ...) name = library_.require(#symbol);

namespace braze::detail::cuda {

using Context = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using CapturedGraph = struct OpaqueGraph*;
using UserObject = struct OpaqueUserObject*;
using Address = unsigned long long;

enum class Status : int {
  success = 0,
  out_of_memory = 2,
  deinitialized = 4,
  stub_library = 34,
  no_device = 100,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  jit_compiler_not_found = 221,
  unsupported_ptx_version = 222,
  jit_compilation_disabled = 223,
  invalid_source = 300,
  context_is_destroyed = 709,
  system_driver_mismatch = 803,
  stream_capture_implicit = 906,
};
enum class DeviceAttribute : int { capability_major = 75, capability_minor = 76 };
enum class JitOption : int { error_log_buffer = 5, error_log_buffer_size = 6 };
inline constexpr unsigned host_alloc_device_map = 2, event_disable_timing = 2;
inline constexpr Address legacy_stream = 1, per_thread_stream = 2;
enum class CaptureStatus : int { none = 0, active = 1, invalidated = 2 };
enum class CaptureMode : int { relaxed = 2 };
inline constexpr unsigned user_object_no_sync = 1, user_object_move = 1;

#define BRAZE_DRIVER_FUNCTIONS(X)                                                                            \
  X(cuInit, cuInit, Status(unsigned flags))                                                                  \
  X(cuDriverGetVersion, cuDriverGetVersion, Status(int* version))                                            \
  X(cuGetErrorName, cuGetErrorName, Status(Status, const char** name))                                       \
  X(cuGetErrorString, cuGetErrorString, Status(Status, const char** text))                                   \
  X(cuDeviceGetCount, cuDeviceGetCount, Status(int* count))                                                  \
  X(cuDeviceGet, cuDeviceGet, Status(int* device, int ordinal))                                              \
  X(cuDeviceGetName, cuDeviceGetName, Status(char* name, int length, int device))                            \
  X(cuDeviceGetAttribute, cuDeviceGetAttribute, Status(int* value, DeviceAttribute, int device))             \
  X(cuDeviceTotalMem, cuDeviceTotalMem_v2, Status(size_t* bytes, int device))                                \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, Status(Context*, int device))                        \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, Status(int device))                             \
  X(cuCtxGetCurrent, cuCtxGetCurrent, Status(Context*))                                                      \
  X(cuCtxGetId, cuCtxGetId, Status(Context, unsigned long long* id))                                         \
  X(cuCtxPushCurrent, cuCtxPushCurrent_v2, Status(Context))                                                  \
  X(cuCtxPopCurrent, cuCtxPopCurrent_v2, Status(Context*))                                                   \
  X(cuCtxSynchronize, cuCtxSynchronize, Status())                                                            \
  X(cuStreamSynchronize, cuStreamSynchronize, Status(Stream))                                                \
  X(cuStreamGetCtx, cuStreamGetCtx, Status(Stream, Context*))                                                \
  X(cuEventCreate, cuEventCreate, Status(Event*, unsigned flags))                                            \
  X(cuEventDestroy, cuEventDestroy_v2, Status(Event))                                                        \
  X(cuEventRecord, cuEventRecord, Status(Event, Stream))                                                     \
  X(cuEventQuery, cuEventQuery, Status(Event))                                                               \
  X(cuEventSynchronize, cuEventSynchronize, Status(Event))                                                   \
  X(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, Status(CaptureMode*))              \
  X(cuUserObjectCreate, cuUserObjectCreate,                                                                  \
    Status(UserObject*, void* data, void (*destroy)(void*), unsigned count, unsigned flags))                 \
  X(cuUserObjectRelease, cuUserObjectRelease, Status(UserObject, unsigned count))                            \
  X(cuGraphRetainUserObject, cuGraphRetainUserObject,                                                        \
    Status(CapturedGraph, UserObject, unsigned count, unsigned flags))                                       \
  X(cuMemAlloc, cuMemAlloc_v2, Status(Address*, size_t bytes))                                               \
  X(cuMemFree, cuMemFree_v2, Status(Address))                                                                \
  X(cuMemGetInfo, cuMemGetInfo_v2, Status(size_t* free, size_t* total))                                      \
  X(cuMemHostAlloc, cuMemHostAlloc, Status(void** memory, size_t bytes, unsigned flags))                     \
  X(cuMemHostGetDevicePointer, cuMemHostGetDevicePointer_v2, Status(Address*, void* memory, unsigned flags)) \
  X(cuMemFreeHost, cuMemFreeHost, Status(void* memory))                                                      \
  X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, Status(Address to, const void* from, size_t bytes, Stream))     \
  X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, Status(void* to, Address from, size_t bytes, Stream))           \
  X(cuModuleLoadDataEx, cuModuleLoadDataEx,                                                                  \
    Status(ModuleHandle*, const void* image, unsigned count, JitOption*, void** values))                     \
  X(cuModuleGetFunction, cuModuleGetFunction, Status(FunctionHandle*, ModuleHandle, const char* name))       \
  X(cuModuleUnload, cuModuleUnload, Status(ModuleHandle))                                                    \
  X(cuLaunchKernel, cuLaunchKernel,                                                                          \
    Status(FunctionHandle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,              \
           unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream, void** arguments,              \
           void** extra))

// Every driver has these, but the headers of CUDA 13 name a version that drivers before 12.3 lack.
#define BRAZE_OLDER_DRIVER_FUNCTIONS(X)                \
  X(cuStreamGetCaptureInfo, cuStreamGetCaptureInfo_v2, \
    Status(Stream, CaptureStatus*, uint64_t* id, CapturedGraph*, const void** nodes, size_t* count))

namespace nvrtc {

using ProgramHandle = struct OpaqueProgram*;
enum class Result : int { success = 0, invalid_option = 5, builtin_operation_failure = 7 };

#define BRAZE_NVRTC_FUNCTIONS(X)                                                                            \
  X(nvrtcGetErrorString, nvrtcGetErrorString, const char*(Result))                                          \
  X(nvrtcVersion, nvrtcVersion, Result(int* major, int* minor))                                             \
  X(nvrtcGetNumSupportedArchs, nvrtcGetNumSupportedArchs, Result(int* count))                               \
  X(nvrtcGetSupportedArchs, nvrtcGetSupportedArchs, Result(int* architectures))                             \
  X(nvrtcCreateProgram, nvrtcCreateProgram,                                                                 \
    Result(ProgramHandle*, const char* source, const char* name, int headers, const char* const* contents,  \
           const char* const* names))                                                                       \
  X(nvrtcDestroyProgram, nvrtcDestroyProgram, Result(ProgramHandle*))                                       \
  X(nvrtcCompileProgram, nvrtcCompileProgram, Result(ProgramHandle, int count, const char* const* options)) \
  X(nvrtcGetProgramLogSize, nvrtcGetProgramLogSize, Result(ProgramHandle, size_t*))                         \
  X(nvrtcGetProgramLog, nvrtcGetProgramLog, Result(ProgramHandle, char*))                                   \
  X(nvrtcGetPTXSize, nvrtcGetPTXSize, Result(ProgramHandle, size_t*))                                       \
  X(nvrtcGetPTX, nvrtcGetPTX, Result(ProgramHandle, char*))                                                 \
  X(nvrtcGetCUBINSize, nvrtcGetCUBINSize, Result(ProgramHandle, size_t*))                                   \
  X(nvrtcGetCUBIN, nvrtcGetCUBIN, Result(ProgramHandle, char*))

}  // namespace nvrtc

namespace cublas {

using Handle = struct OpaqueHandle*;
enum class Result : int { success = 0, not_initialized = 1, alloc_failed = 3, execution_failed = 13 };
enum class Operation : int { plain = 0, transposed = 1 };
enum class DataType : int { f32 = 0, f64 = 1, f16 = 2, bf16 = 14 };
enum class Compute : int { f32 = 68, f64 = 70, tf32 = 77 };
enum class Math : int { disallow_reduced_precision_reduction = 16 };
enum class Algorithm : int { automatic = -1 };

#define BRAZE_CUBLAS_FUNCTIONS(X)                                                                            \
  X(cublasGetStatusName, cublasGetStatusName, const char*(Result))                                           \
  X(cublasCreate, cublasCreate_v2, Result(Handle*))                                                          \
  X(cublasDestroy, cublasDestroy_v2, Result(Handle))                                                         \
  X(cublasSetStream, cublasSetStream_v2, Result(Handle, Stream))                                             \
  X(cublasSetWorkspace, cublasSetWorkspace_v2, Result(Handle, void* memory, size_t bytes))                   \
  X(cublasSetMathMode, cublasSetMathMode, Result(Handle, Math))                                              \
  X(cublasGemmEx, cublasGemmEx,                                                                              \
    Result(Handle, Operation, Operation, int m, int n, int k, const void* alpha, const void* a, DataType,    \
           int lda, const void* b, DataType, int ldb, const void* beta, void* c, DataType, int ldc, Compute, \
           Algorithm))                                                                                       \
  X(cublasGemmStridedBatchedEx, cublasGemmStridedBatchedEx,                                                  \
    Result(Handle, Operation, Operation, int m, int n, int k, const void* alpha, const void* a, DataType,    \
           int lda, long long stride_a, const void* b, DataType, int ldb, long long stride_b,                \
           const void* beta, void* c, DataType, int ldc, long long stride_c, int batch, Compute, Algorithm))

}  // namespace cublas
}  // namespace braze::detail::cuda
