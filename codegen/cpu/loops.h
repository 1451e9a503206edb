#pragma once

#include "codegen/cpu/body.h"

namespace braze::detail::cpu {

/// What every schedule writes with: the state of one kernel's function, and its kinds of loop.
class Loops {
 public:
  using Step = std::function<Regs(const Regs& carried)>;

  Loops(const Kernel& kernel, Writer& writer, Program& program);

  /// Scalar loops over the box's first `count` axes, with what they allow hoisted into each.
  void outer(int count, const std::function<void()>& inner, int first = 0);
  /// The size of an inner axis, which for the first depends on the chunk.
  Reg extent(int axis);
  /// A scalar loop along `axis`.
  Regs points(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step);
  /// Scalar loops over all inner axes but the last, with what they allow of `pass` hoisted into each.
  Regs leading_inner_axes(const Pass& pass, const Regs& carried, const Step& inner, int first = 0);
  /// An unrolled loop of whole vectors along `axis`, and then a loop of single, masked ones. `carried` has
  /// one part for each unrolled vector, and `merge` makes that one part for the second loop.
  Regs vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step,
               const Step& merge);
  /// Only the first of those loops.
  Writer::Exit whole_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried,
                             const Step& step);
  /// The same over a fixed number of points, which is a multiple of a step's.
  void whole_steps(int axis, const Reg& begin, int64_t points, const std::function<void()>& step);
  /// Only the second, which is less code. `end - begin` must fit in 32 bits.
  Regs masked_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step);
  /// Both loops, for a step that carries nothing and may start at any point. If that lets the unrolled loop
  /// store past the caches, masked vectors also come first.
  void aligned_vectors(int axis, const Reg& begin, const Reg& end, const std::function<void()>& step);
  /// The same two over the box's range along an outer axis.
  void vectors(int axis, const std::function<void()>& step);
  void masked_vectors(int axis, const std::function<void()>& step);
  /// Loops along `axis` whose vectors hold several rows of the next axis: packed ones if packed_parts()
  /// allows, and then masked vectors of whole rows.
  void short_rows(int axis, const std::function<void()>& step);
  /// Whether the last two axes are best run by short_rows.
  bool has_short_rows() const;
  /// How many vectors a step over the last two axes takes if its lanes are packed; 0 if they cannot be.
  int packed_parts() const;

  const Kernel& kernel;
  Writer& w;
  Program& program;
  Access access;
  Body body;
  const int width;   ///< Lanes in a vector.
  const int unroll;  ///< Vectors in a step.

 private:
  Writer::Exit along(int axis, const Reg& begin, const Reg& end, int64_t stride, const Regs& carried,
                     const Step& step);
  /// True in the first `count` lanes.
  Reg leading_lanes(const Reg& count);
};

/// Roughly, the vector instructions of one line of a body, and of one run through the whole.
int cost_of(const Instr& instr);
int cost_of(const Nest& nest);
/// Whether a kernel's loads and stores, gathers aside, add up to more than the caches hold. It may then have
/// other code, which gives the same bits.
bool exceeds_caches(const Kernel& kernel);
/// That, and whether it does little with each byte.
bool is_bound_by_memory(const Kernel& kernel);
/// That too, for a column kernel with many long rows.
bool streams_long_rows(const Kernel& kernel);

/// Beyond so many points, tiles and bands take the shapes that suit main memory.
inline constexpr int64_t most_points_in_cache = 1 << 20;

/// The side of the smallest tile. No step is longer in a kernel that may use it, whatever its sizes.
inline constexpr int square_side = 32;
bool suits_squares(const Kernel& kernel, const Target& target);

/// How far ahead of a streamed load its memory is asked for.
inline constexpr int64_t bytes_ahead = 4096;
/// The same if the kernel is bound by memory, and so has few lines that have arrived and wait.
inline constexpr int64_t bytes_just_ahead = 1536;
/// Whether `instr` is a load that runs along `axis` and reads each element once.
bool is_streamed(const Instr& instr, int axis);
/// For one step along the last axis of a pointwise kernel.
void prefetch_operands(Loops& loops);

void write_pointwise(Loops& loops);
/// Does nothing and returns false unless the kernel has an interior.
bool write_stencil(Loops& loops);
void write_tiled(Loops& loops);
void write_rows(Loops& loops);
void write_columns(Loops& loops);
void write_bands(Loops& loops, const Pass& pass, const Pass& finish);
void write_scan(Loops& loops);
void write_scatter(Loops& loops);

}  // namespace braze::detail::cpu
