#pragma once

#include <braze/device.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace braze {

namespace detail::api {
struct ExplanationState;
}

struct GeneratedKernel {
  std::string name;
  std::string schedule;  ///< Such as `pointwise`.
  std::string source;    ///< CUDA C, or LLVM IR for this CPU.
  int64_t blocks = 0;    ///< The size of a GPU's launch.
  int64_t threads_per_block = 0;
};

/// How a call would run. The texts are for people, and their wording may change.
class BRAZE_API Explanation {
 public:
  /// Each kernel and library call, the bytes that it moves, and why fusion stopped where it did.
  std::string text() const;
  /// Graph text with the fusion groups, and in comments the bytes that each saves.
  std::string fused_graph() const;
  /// A picture for Graphviz: a box of ops for each group, and a dashed edge wherever fusion stopped.
  std::string dot() const;
  /// The distinct kernels, in the order of their first launches.
  std::vector<GeneratedKernel> kernels() const;

 private:
  friend struct detail::api::Access;
  Explanation() = default;

  std::shared_ptr<const detail::api::ExplanationState> state_;
};

/// What NVRTC made of a kernel.
struct CudaCode {
  std::string ptx;
  std::string cubin;        ///< Empty for a `compute_` architecture, for which the counts below are 0.
  std::string log;          ///< Warnings.
  int registers = 0;        ///< For each thread.
  int64_t spill_bytes = 0;  ///< Spill stores and spill loads, as ptxas counts them.
};

/// Compiles a GPU's kernel for `arch`, such as `sm_90` or `compute_90`. It needs NVRTC, and no GPU.
BRAZE_API CudaCode compile_cuda(const GeneratedKernel& kernel, const std::string& arch);

}  // namespace braze
