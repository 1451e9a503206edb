#include "runtime/cpu/packed_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/base/error.h"
#include "ir/base/locks.h"

namespace braze::detail::cpu {

PackedWeight::PackedWeight(const Source& source, const onednn::Format& wanted)
    : origin_(source.data),
      seal_(source.seal),
      from_(source.format),
      to_(wanted),
      scale_(source.scale.begin(), source.scale.end()),
      memory_(cpu_device(), wanted.bytes()) {
  if (std::ranges::all_of(scale_, [](float factor) { return factor == 1; })) {
    onednn::reorder(from_, origin_, to_, memory_.data());
    return;
  }
  // Terms of both signs would add up to NaN, where the scaled sum is infinite.
  if (std::ranges::any_of(scale_, [](float factor) { return std::isinf(factor); }))
    fail("cannot fuse an infinite factor into the convolution before it; run with fusion off (--no-fuse)");
  const auto plain = onednn::Format::strided(source.sizes, contiguous_strides(source.sizes));
  const Storage scaled(cpu_device(), plain.bytes());
  onednn::reorder(from_, origin_, plain, scaled.data());
  const int64_t length = numel(source.sizes) / std::ssize(scale_);
  auto* next = reinterpret_cast<float*>(scaled.data());
  for (const float factor : scale_)
    for (const float* end = next + length; next != end; ++next) *next *= factor;
  onednn::reorder(plain, scaled.data(), to_, memory_.data());
}

bool PackedWeight::stands_for(const Source& source, const onednn::Format& wanted) const {
  return seal_ != 0 && seal_ == source.seal && origin_ == source.data && from_ == source.format &&
         to_ == wanted && scale_.size() == source.scale.size() &&
         std::memcmp(scale_.data(), source.scale.data(), source.scale.size_bytes()) == 0;
}

std::shared_ptr<const PackedWeight> PackedWeight::of(const Source& source, const onednn::Format& wanted) {
  if (source.seal == 0) return std::make_shared<const PackedWeight>(source, wanted);
  static Mutex mutex;
  static std::vector<std::weak_ptr<const PackedWeight>> in_use;
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& packed) { return packed.expired(); });
  for (const auto& other : in_use)
    if (auto packed = other.lock(); packed && packed->stands_for(source, wanted)) return packed;
  auto packed = std::make_shared<const PackedWeight>(source, wanted);
  in_use.push_back(packed);
  return packed;
}

}  // namespace braze::detail::cpu
