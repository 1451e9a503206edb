#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail::cuda {

inline constexpr int warp_size = 32;
/// The most static shared memory that a block may have on any GPU.
inline constexpr int64_t shared_bytes_limit = 49152;

/// How many 32-bit registers an element takes.
inline int words_of(DType dtype) { return std::max(1, size_of(dtype) / 4); }

inline bool is_access(const Instr& instr) { return instr.code == Code::load || instr.code == Code::store; }

/// The points along one axis that a thread handles together. The first is at a multiple of `count`
/// if they are adjacent and have no skew.
struct Lanes {
  int axis = 0;
  int count = 1;
  int spacing = 1;      ///< From one point to the next.
  bool ragged = false;  ///< Whether the axis may end among them.
  /// Where rows start at any alignment: an address whose multiples of `count` the lanes start at. The points
  /// of a row that come before the first of those are an item of their own, which ends early.
  std::optional<Linear> skew;

  /// How many items an axis of `size` points may take. With a skew, the last may be empty.
  int64_t items(int64_t size) const { return ceil_div(size + (skew ? count - 1 : 0), count); }
};

/// For each instruction, whether its value can differ between the lanes of one thread.
std::vector<bool> differs_by_lane(const Kernel& kernel, const Lanes& lanes);

/// Whether a load or a store can move all lanes with vector instructions. `differs` is from differs_by_lane.
bool is_vector_access(const Kernel& kernel, const Instr& access, const Lanes& lanes,
                      const std::vector<bool>& differs);

/// Whether a load along peeled rows that is aligned otherwise than they are can be cut out of the aligned
/// vectors around it.
bool is_straddling_load(const Kernel& kernel, const Instr& load, const Lanes& lanes);

/// If `load` reads what `other` does a few adjacent lanes away, how many further on; else 0. A stencil's
/// neighbours along a row are not aligned, but most of their lanes are those of the centre.
int lane_shift(const Instr& load, const Instr& other, const Lanes& lanes);

/// As many adjacent lanes along `axis` as give the widest of the large accesses among `instructions`
/// 128 bits; fewer if one of them could not be a vector, or if registers or code size forbid it.
Lanes vector_lanes(const Kernel& kernel, int axis, const std::vector<int>& instructions);

/// Lanes with a skew along the last axis, if that makes vectors or straddling loads of the large accesses
/// along it and gives more lanes than `plain` has; else `plain`.
Lanes peeled_lanes(const Kernel& kernel, const Lanes& plain);

/// The most lanes that `instructions` can have without spilling or being slow to compile.
int affordable_lanes(const Kernel& kernel, const std::vector<int>& instructions);

/// Roughly, how many machine instructions `instructions` make for one lane.
int64_t code_size(const Kernel& kernel, const std::vector<int>& instructions);

/// The positions of all instructions.
std::vector<int> whole_body(const Kernel& kernel);

/// The members of `instructions` that the masks and indices of `accesses` are computed from, in order.
std::vector<int> address_sources(const Kernel& kernel, const std::vector<int>& instructions,
                                 const std::vector<int>& accesses);

}  // namespace braze::detail::cuda
