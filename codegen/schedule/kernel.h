#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fuser/group/nest.h"

namespace braze::detail {

/// How a kernel's points are dealt to vector lanes and threads. Every schedule must be right for any
/// sizes and strides; the choice is only about speed.
enum class Schedule : uint8_t {
  pointwise,  ///< No inner axes. Lanes run along the last axis.
  tiled,      ///< Pointwise, where some loads or stores have stride 1 along the axis before the last.
  row,        ///< Lanes run along the last inner axis, and meet in each reduction.
  column,     ///< Lanes run along the last outer axis, and each walks the inner axes.
  // Rows and columns for nests whose inner points run in order. Only a CPU is given those that scatter.
  row_scan,
  column_scan,
  row_scatter,
  column_scatter,
};

std::string_view name_of(Schedule schedule);

struct KernelBuffer {
  DType dtype;
  int alignment;  ///< Bytes that its element 0 is known to be aligned to: a power of two, at most 16.
  bool read = false, written = false;
  std::string name;  ///< The graph's name. Not to be trusted as an identifier.

  bool operator==(const KernelBuffer&) const = default;
};

/// In the first stage of a long reduction, outer axis 0 counts chunks of the first inner axis, and the
/// last chunk may be short: in chunk c, that axis has `min(its size, total - c * its size)` points.
struct Chunks {
  int64_t total;

  bool operator==(const Chunks&) const = default;
};

/// One launch: a nest with its axes ordered and collapsed. There is at least one outer axis, and for
/// reductions at least one inner axis; an axis has size 1 only if it is the only one of its kind.
///
/// Sizes, strides, offsets and limits here are those of one call. No printer sees them; see key.h.
struct Kernel : Nest {
  std::string name;  ///< A C identifier, made of the ops.
  Schedule schedule = Schedule::pointwise;
  std::vector<KernelBuffer> buffers;  ///< No two overlap, unless both are only read.
  std::vector<DType> scalars;         ///< By-value arguments. Never f16 or bf16.
  std::optional<Chunks> chunks;

  int64_t outer_points() const;
  int64_t inner_points() const;
  bool lanes_are_inner() const;
  /// The axis that the schedule's lanes run along.
  int lane_axis() const { return lanes_are_inner() ? static_cast<int>(sizes.size()) - 1 : outer - 1; }
  bool operator==(const Kernel&) const = default;
};

/// For each instruction, the axes that its value varies along, as bits. A reduction's value does not vary
/// along inner axes; a store varies as its address does.
std::vector<uint64_t> varying_axes(const Nest& nest);

/// For each instruction, how many sweeps over the inner axes must have ended before its value can be had.
std::vector<int> sweeps_needed(const Nest& nest);

/// One sweep over the inner axes, as positions in the body, in order of execution.
struct Pass {
  /// Run first, once for each outer point; their values stay available in all later passes.
  std::vector<int> once;
  /// Run at each inner point. A `reduce` here takes in its operand (which may be a `once` value); its
  /// result is available from the next pass on. Empty in the last pass, which only finishes.
  std::vector<int> loop;
  /// Members of `loop` whose values later passes use without running them again.
  std::vector<int> kept;

  bool operator==(const Pass&) const = default;
};

enum class Reuse : uint8_t {
  keep,       ///< Each instruction runs once, so memory is read once.
  recompute,  ///< Nothing is kept: each pass repeats what it needs.
};

/// The passes of a row or column kernel. Stores at inner points are in the last sweep, after its loads.
std::vector<Pass> passes(const Nest& nest, Reuse reuse);

/// Whether every size, the number of points, and every `at` and `limit` over all points fit in an int32,
/// with room to round a size up to a block.
bool fits_32_bits(const Nest& nest);

/// The kernel as text, for tests and dumps.
std::string to_string(const Kernel& kernel);

}  // namespace braze::detail
