#pragma once

#include <braze/dtype.h>

#include <optional>

namespace braze::detail {

struct Options {
  /// Without fusion every surface op is compiled on its own, which is the baseline for speed-ups.
  bool fuse = true;
  /// Keeps float between fused ops on halves, rather than rounding after each as eager PyTorch does.
  bool keep_float = false;
  /// Lets a GPU multiply float32 matrices in TF32.
  bool allow_tf32 = false;
  /// Lets a GPU add through indices with floating-point atomics: faster, but sums no longer repeat exactly.
  bool float_atomics = false;
  /// The default dtype that the user chose. Whoever traces or reads a graph marks its nodes with it.
  std::optional<DType> default_dtype = {};
};

}  // namespace braze::detail
