#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/cpu/onednn.h"
#include "runtime/exec/tensor.h"

namespace braze::detail::cpu {

/// A convolution's weight in the format that oneDNN wants, with a scale for each output channel folded in.
class PackedWeight {
 public:
  struct Source {
    const void* data;
    uint64_t seal;  ///< Of its storage. With 0 nothing is known about the bytes, and nothing is reused.
    /// Output channels come first: in one dimension, or in two.
    const Shape& sizes;
    const onednn::Format& format;
    std::span<const float> scale;
  };

  /// Plans for other input sizes share a copy that is still in use.
  static std::shared_ptr<const PackedWeight> of(const Source& source, const onednn::Format& wanted);
  PackedWeight(const Source& source, const onednn::Format& wanted);

  /// Whether packing `source` is certain to give these bytes.
  bool stands_for(const Source& source, const onednn::Format& wanted) const;
  const void* data() const { return memory_.data(); }

 private:
  const void* origin_;
  uint64_t seal_;
  onednn::Format from_, to_;
  std::vector<float> scale_;
  Storage memory_;
};

}  // namespace braze::detail::cpu
