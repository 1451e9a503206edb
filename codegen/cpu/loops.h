#pragma once

#include "codegen/cpu/body.h"

namespace braze::detail::cpu {

/// What every schedule writes with: the state of one kernel's function, and its kinds of loop.
class Loops {
 public:
  using Step = std::function<Regs(const Regs& carried)>;

  /// `kernel` is the structure of a key, or its interior.
  Loops(const Kernel& kernel, const Choices& choices, int unroll, Writer& writer, Source& source);

  /// Scalar loops over the box's first `count` axes, with what they allow hoisted into each.
  void outer(int count, const std::function<void()>& inner, int first = 0);
  /// The size of an inner axis, which for the first depends on the chunk.
  Reg extent(int axis);
  /// A scalar loop along `axis`.
  Regs points(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step);
  /// Scalar loops over the inner axes before `end`, with what they allow of `instructions` hoisted into each.
  Regs inner_axes(int end, const std::vector<int>& instructions, const Regs& carried, const Step& inner,
                  int first = 0);
  /// An unrolled loop of whole vectors along `axis`, and then a loop of single, masked ones. `carried` has
  /// one part for each unrolled vector, and `merge` makes that one part for the second loop.
  Regs vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step,
               const Step& merge = {});
  /// An unrolled loop of as many whole vectors as fit.
  Writer::Exit whole_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried,
                             const Step& step);
  /// A loop of single, masked vectors, which is less code than an unrolled one. `end - begin` must fit in 32
  /// bits.
  Regs masked_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step);
  /// Whole vectors and then masked ones, for a step that carries nothing and may start at any point. If that
  /// lets the unrolled loop store past the caches, masked vectors also come first.
  void aligned_vectors(int axis, const Reg& begin, const Reg& end, const std::function<void()>& step);
  /// Whole and masked vectors, or masked ones alone, over the box's range along an outer axis.
  void vectors(int axis, const std::function<void()>& step);
  void masked_vectors(int axis, const std::function<void()>& step);
  /// Loops along `axis` whose vectors hold several rows of the next axis: packed ones if the choices
  /// allow, and then masked vectors of whole rows.
  void short_rows(int axis, const std::function<void()>& step);

  const Kernel& kernel;
  const Choices& choices;
  Writer& w;
  Source& source;
  Accessor access;
  BodyWriter body;
  const int last;    ///< The last axis.
  const int width;   ///< Lanes in a vector.
  const int unroll;  ///< Vectors in a step.

 private:
  Writer::Exit along(int axis, const Reg& begin, const Reg& end, int64_t stride, const Regs& carried,
                     const Step& step);
  /// True in the first `count` lanes.
  Reg leading_lanes(const Reg& count);
};

/// `step` as one that carries nothing.
Loops::Step without_carried(std::function<void()> step);

/// Beyond so many points, tiles and bands take the shapes that suit main memory.
inline constexpr int64_t most_points_in_cache = 1 << 20;

/// How far ahead of a streamed load its memory is asked for.
inline constexpr int64_t bytes_ahead = 4096;
/// How far ahead a kernel that is bound by memory asks, since it has few lines that have arrived and wait.
inline constexpr int64_t bytes_just_ahead = 1536;

void write_pointwise(Loops& loops);
void write_tiled(Loops& loops);
void write_reduction(Loops& loops);
void write_bands(Loops& loops, const Pass& pass, const Pass& finish);
void write_scan(Loops& loops);
void write_scatter(Loops& loops);

}  // namespace braze::detail::cpu
