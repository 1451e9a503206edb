#pragma once

#include "runtime/cpu/shared_library.h"
#include "runtime/exec/device.h"

namespace braze::detail::cpu {

/// Device::multiply on the host.
void multiply(const Product& product, const void* a, const void* b, void* c);

Component onednn_component();
/// Null unless oneDNN is in use.
const SharedLibrary* onednn_library();

/// One product C = A B of row-major matrices, as BLAS describes it. C is contiguous.
template <class T>
struct Gemm {
  struct StridedMatrix {
    const T* data;
    bool transposed;
    int64_t leading;  ///< Elements between the rows that are stored.
  };
  int64_t m, n, k;
  StridedMatrix a, b;
  T* c;
};

/// On the calling thread. For float and double.
template <class T>
void eigen_gemm(const Gemm<T>& gemm);

/// Convert `count` elements of f16 or bf16 to and from float.
void widen(DType half, const void* from, float* to, int64_t count);
void narrow(DType half, const float* from, void* to, int64_t count);

}  // namespace braze::detail::cpu
