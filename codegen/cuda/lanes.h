#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/schedule/key.h"

namespace braze::detail::cuda {

inline constexpr int warp_size = 32;
/// The most static shared memory that a block may have on any GPU.
inline constexpr int64_t shared_bytes_limit = 49152;

/// How many 32-bit registers an element takes.
inline int words_of(DType dtype) { return std::max(1, size_of(dtype) / 4); }

/// The points along one axis that a thread handles together. The first is at a multiple of `count`
/// if they are adjacent and have no skew.
struct Lanes {
  int axis = 0;
  int count = 1;
  int spacing = 1;      ///< From one point to the next.
  bool ragged = false;  ///< Whether the axis may end among them.
  /// Where rows start at any alignment: the access at whose aligned addresses the lanes start. The points of
  /// a row that come before the first of those are an item of their own, which ends early.
  std::optional<int> skew;

  /// How many items the axis may take. With a skew, the last may be empty.
  int64_t items(const Kernel& kernel) const {
    return ceil_div(kernel.sizes[axis] + (skew ? count - 1 : 0), count);
  }
  bool operator==(const Lanes&) const = default;
};

/// How each outer or inner axis is dealt out: one point at a time, except along `lanes`.
std::vector<Lanes> outer_axes(const Kernel& kernel, const Lanes& lanes);
std::vector<Lanes> inner_axes(const Kernel& kernel, const Lanes& lanes);
/// How many items some axes have together.
Formula items_in(std::vector<Lanes> axes);

/// For each instruction, whether its value can differ between the lanes of one thread.
std::vector<bool> differs_by_lane(const Kernel& kernel, const Lanes& lanes);

/// What lanes mean for each instruction of a kernel.
struct LanePlan {
  /// A load that reads what the vector load `other` does, `shift` lanes further on. A stencil's neighbours
  /// along a row are not aligned, but most of their lanes are those of the centre.
  struct Neighbour {
    int load, other, shift;

    bool operator==(const Neighbour&) const = default;
  };

  LanePlan(const Kernel& kernel, const Lanes& lanes);
  bool operator==(const LanePlan&) const = default;

  Lanes lanes;
  std::vector<bool> differs;
  std::vector<bool> is_vector;  ///< A load or a store that moves all lanes with vector instructions.
  std::vector<Neighbour> neighbours;
};

/// Whether a load along peeled rows that is aligned otherwise than they are can be cut out of the aligned
/// vectors around it.
bool is_straddling_load(const Kernel& kernel, const Instr& load, const Lanes& lanes);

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

/// The members of `instructions` that the masks and indices of `accesses` are computed from, in order.
std::vector<int> address_sources(const Kernel& kernel, std::vector<int> instructions,
                                 const std::vector<int>& accesses);

}  // namespace braze::detail::cuda
