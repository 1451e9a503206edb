#include "runtime/exec/leaves.h"

#include <bit>

#include "ir/base/overlap.h"
#include "runtime/exec/tensor.h"

namespace braze::detail {

void append_leaves(std::span<const Datum> data, LeafList& leaves) {
  if (leaves.empty()) leaves.reserve(data.size() + 8);
  walk(data, [&](const Datum& datum) {
    if (!datum.is_sequence()) leaves.push_back(&datum);
  });
}

int alignment_of(const Datum& argument) {
  if (!argument.is_tensor()) return 16;
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(Tensor::address_of(argument)) | 16);
}

const Device* other_device(const Datum& datum, const Device& device) {
  const Device* other = nullptr;
  walk({&datum, 1}, [&](const Datum& item) {
    const Device* home = item.is_tensor() ? &Tensor::device_of(item) : &device;
    if (!other && home != &device && home->name() != device.name()) other = home;
  });
  return other;
}

void check_devices(std::span<const Datum> data, std::string_view what, const Device& device) {
  for (size_t i = 0; i < data.size(); ++i)
    if (const Device* other = other_device(data[i], device))
      fail("{} {} is on {}, but the call is on {}", what, i, other->name(), device.name());
}

Scalar value_of(const Datum& leaf) { return leaf.is_tensor() ? leaf.tensor()->item() : leaf.number(); }

bool any_overlap(Leaves leaves, const std::vector<int>& exclusive, CallMemory& memory) {
  if (exclusive.empty()) return false;
  std::pmr::vector<Claim> claims(leaves.size(), &memory);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i]->is_tensor()) continue;
    const TensorType& type = Tensor::type_of(*leaves[i]);
    const auto begin = reinterpret_cast<uintptr_t>(Tensor::address_of(*leaves[i]));
    claims[i] = {{begin, begin + extent(type.sizes, type.strides) * size_of(type.dtype)}, i};
  }
  for (const int position : exclusive) claims[position].exclusive = true;
  return find_conflict(claims).has_value();
}

}  // namespace braze::detail
