#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>
#include <vector>

#include "ir/base/datum.h"
#include "runtime/exec/device.h"

// What a warm call does with its arguments, without the heap.

namespace braze::detail {

/// Memory for one call's short lists: on the stack, unless they are long.
class CallMemory : public std::pmr::monotonic_buffer_resource {
 public:
  CallMemory() : monotonic_buffer_resource(bytes_, sizeof bytes_, std::pmr::new_delete_resource()) {}

 private:
  alignas(std::max_align_t) std::byte bytes_[8192];
};

/// Flattened arguments, by reference. Every tensor among them is a Tensor.
using Leaves = std::span<const Datum* const>;
using LeafList = std::pmr::vector<const Datum*>;

/// As flatten() does.
void append_leaves(std::span<const Datum> data, LeafList& leaves);

/// The bytes that an argument's address is aligned to, up to the 16 that kernels can use.
int alignment_of(const Datum& argument);

/// Where a tensor in `datum` is that `device` cannot use; null if there is no such one.
const Device* other_device(const Datum& datum, const Device& device);
/// Throws an Error if there is such a tensor in `data`, each of which is a `what`.
void check_devices(std::span<const Datum> data, std::string_view what, const Device& device);

/// The value of a number, or of a tensor's only element.
Scalar value_of(const Datum& leaf);

/// Whether any of the `exclusive` leaves may share memory with another leaf. It goes by addresses, so it
/// also sees through pointers that were borrowed separately.
bool any_overlap(Leaves leaves, const std::vector<int>& exclusive, CallMemory& memory);

}  // namespace braze::detail
