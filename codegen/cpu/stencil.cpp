// The pointwise schedule for a kernel with an interior.

#include <fmt/core.h>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/math.h"

namespace braze::detail::cpu {
namespace {

/// Each row is whole steps of the interior's body, which has no masks, and masked vectors on both sides.
class Stencil {
 public:
  explicit Stencil(Loops& edges)
      : edges_(edges),
        interior_(interior_of(edges.kernel, edges.choices.interior)),
        inside_(interior_, edges.choices, edges.choices.interior_unroll, edges.w, edges.source),
        last_(edges.kernel.outer - 1) {}

  void write() {
    Accessor& access = edges_.access;
    const int64_t step = int64_t{inside_.width} * inside_.unroll;
    edges_.source.axes[last_].grain = step;
    edges_.outer(last_, [&] {
      edges_.w.name_after("inside");
      const Reg begin = access.begin(last_), end = access.end(last_);
      // Starting at a whole vector keeps the stores aligned.
      const Reg first =
          math::at_most(math::at_least((low(last_) + (inside_.width - 1)) & -inside_.width, begin), end);
      Reg length = math::at_least(math::at_most(high(last_), end) - first, 0) & -step;
      for (int axis = 0; axis < last_; ++axis)
        length = select((access.indices[axis] >= low(axis)) & (access.indices[axis] < high(axis)), length, 0);

      // One loop body serves both sides, and the row is written from left to right.
      edges_.w.loop("side", 0, 2, 1, [&](const Reg& side) {
        const Reg is_left = side == 0;
        edges_.masked_vectors(last_, select(is_left, begin, first + length), select(is_left, first, end), {},
                              run(edges_));
        edges_.w.branch(is_left & (length > 0), [&] { write_inside(0, first, first + length); });
      });
    });
  }

 private:
  Reg low(int axis) {
    return edges_.access.parameter(fmt::format("inside{}.begin", axis),
                                   [axis](const Kernel& k) { return interior_range(k, axis).first; });
  }
  Reg high(int axis) {
    return edges_.access.parameter(fmt::format("inside{}.end", axis),
                                   [axis](const Kernel& k) { return interior_range(k, axis).last + 1; });
  }

  static Loops::Step run(Loops& loops) {
    return [&loops](const Regs& none) {
      loops.body.run(loops.body.all());
      return none;
    };
  }

  /// Nothing of the interior may be hoisted out of the row: at an edge, its loads would be out of bounds.
  void write_inside(int axis, const Reg& begin, const Reg& end) {
    if (axis < last_)
      return inside_.body.inside(axis, edges_.access.indices[axis],
                                 [&] { write_inside(axis + 1, begin, end); });
    inside_.body.compute(inside_.body.all());
    inside_.whole_vectors(last_, begin, end, {}, run(inside_));
  }

  Loops& edges_;
  const Kernel interior_;
  Loops inside_;
  const int last_;
};

}  // namespace

void write_stencil(Loops& loops) { Stencil(loops).write(); }

}  // namespace braze::detail::cpu
