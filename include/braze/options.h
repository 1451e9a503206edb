#pragma once

#include <braze/dtype.h>

#include <optional>
#include <string>
#include <vector>

namespace braze {

struct Options {
  /// Names for a traced function's arguments and results: for call_named, errors and printed graphs.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// Without fusion every op is a kernel of its own.
  bool fuse = true;
  /// Keeps float between fused ops on halves, rather than rounding after each as PyTorch does.
  bool keep_float = false;
  /// Lets a GPU multiply float32 matrices in TF32.
  bool allow_tf32 = false;
  /// Lets a GPU add through indices with floating-point atomics: faster, but sums no longer repeat exactly.
  bool float_atomics = false;
  /// The dtype of floats that nothing else gives one, such as `zeros({3})` or an int tensor divided by 2.
  /// Without it, a traced function has float64 if all of its floating tensor arguments do, a file has what it
  /// records, and the rest is float32.
  std::optional<DType> default_dtype = {};
};

}  // namespace braze
