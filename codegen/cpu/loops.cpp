#include "codegen/cpu/loops.h"

#include <fmt/core.h>

#include <numeric>

#include "codegen/cpu/math.h"

namespace braze::detail::cpu {

Loops::Step without_carried(std::function<void()> step) {
  return [step = std::move(step)](const Regs&) {
    step();
    return Regs{};
  };
}

Loops::Loops(const Kernel& kernel, const Choices& choices, int unroll, Writer& writer, Source& source)
    : kernel(kernel),
      choices(choices),
      w(writer),
      source(source),
      access(kernel, writer, source, choices.is_narrow),
      body(kernel, writer, access),
      last(static_cast<int>(kernel.sizes.size()) - 1),
      width(width_of(kernel, choices.processor)),
      unroll(unroll) {}

Writer::Exit Loops::along(int axis, const Reg& begin, const Reg& end, int64_t stride, const Regs& carried,
                          const Step& step) {
  return w.loop(fmt::format("i{}", axis), begin, end, stride, carried,
                [&](const Reg& index, const Regs& now) {
                  Regs next;
                  body.inside(axis, index, [&] { next = step(now); });
                  return next;
                });
}

Reg Loops::extent(int axis) {
  const Reg size = access.size(axis);
  if (axis != kernel.outer || !kernel.chunks) return size;
  const Reg total = access.parameter("total", [](const Kernel& k) { return k.chunks.value().total; });
  return math::at_most(total - access.indices[0] * size, size);
}

Regs Loops::points(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step) {
  return along(axis, begin, end, 1, carried, step).carried;
}

void Loops::outer(int count, const std::function<void()>& inner, int first) {
  body.compute();
  if (first == count) return inner();
  points(first, access.begin(first), access.end(first), {},
         without_carried([&] { outer(count, inner, first + 1); }));
}

Regs Loops::inner_axes(int end, const std::vector<int>& instructions, const Regs& carried, const Step& inner,
                       int first) {
  const int axis = kernel.outer + first;
  if (axis == end) return inner(carried);
  return points(axis, 0, extent(axis), carried, [&](const Regs& now) {
    body.compute(instructions);
    return inner_axes(end, instructions, now, inner, first + 1);
  });
}

Reg Loops::leading_lanes(const Reg& count) {
  std::vector<int64_t> lanes(width);
  std::iota(lanes.begin(), lanes.end(), 0);
  return w.constants(Element::i32, lanes) < convert("trunc", count, Element::i32);
}

Regs Loops::vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step,
                    const Step& merge) {
  const Writer::Exit whole = whole_vectors(axis, begin, end, carried, step);
  return masked_vectors(axis, whole.index, end, merge ? merge(whole.carried) : whole.carried, step);
}

Writer::Exit Loops::whole_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried,
                                  const Step& step) {
  access.lanes = {axis, width, unroll};
  return along(axis, begin, end - (width * unroll - 1), width * unroll, carried, step);
}

Regs Loops::masked_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried,
                           const Step& step) {
  access.lanes = {axis, width};
  Writer::Exit tail = along(axis, begin, end, width, carried, [&](const Regs& now) {
    w.name_after("tail");
    access.lanes.mask = leading_lanes(end - access.indices[axis]);
    return step(now);
  });
  access.lanes = {};
  return std::move(tail.carried);
}

void Loops::vectors(int axis, const std::function<void()>& step) {
  source.axes[axis].grain = int64_t{width} * unroll;
  vectors(axis, access.begin(axis), access.end(axis), {}, without_carried(step));
}

void Loops::masked_vectors(int axis, const std::function<void()>& step) {
  masked_vectors(axis, access.begin(axis), access.end(axis), {}, without_carried(step));
}

void Loops::aligned_vectors(int axis, const Reg& begin, const Reg& end, const std::function<void()>& step) {
  const auto both_loops = [&](const Reg& from, const Reg& to) {
    vectors(axis, from, to, {}, without_carried(step));
  };
  const Reg head = access.points_before_line(axis, begin);
  if (!head) return both_loops(begin, end);
  // One copy of the code serves the head and the rest.
  const Reg middle = math::at_most(begin + head, end);
  w.loop("side", convert("zext", head == 0, Element::i64), 2, 1, [&](const Reg& side) {
    both_loops(select(side == 0, begin, middle), select(side == 0, middle, end));
  });
}

void Loops::short_rows(int axis, const std::function<void()>& step) {
  const int columns = choices.short_row, rows = width / columns;
  source.axes[axis].grain = rows;
  source.axes[axis + 1].grain = columns;
  Reg rest = access.begin(axis);
  if (const int parts = choices.packed_parts) {
    const int64_t stride = source.axes[axis].grain = parts * width / columns;
    access.lanes = {axis, width, parts, columns, {}, true};
    body.inside(axis + 1, {}, [&] {
      body.compute();
      rest = along(axis, rest, access.end(axis) - (stride - 1), stride, {}, without_carried(step)).index;
    });
  }
  w.name_after("rows");
  access.lanes = {axis, width, 1, columns, leading_lanes(w.constant(Element::i64, rows * columns))};
  body.inside(axis + 1, {}, [&] {
    body.compute();
    along(axis, rest, access.end(axis), rows, {}, [&](const Regs&) {
      access.lanes.mask =
          leading_lanes(math::at_most(access.end(axis) - access.indices[axis], rows) * columns);
      step();
      return Regs{};
    });
  });
  access.lanes = {};
}

}  // namespace braze::detail::cpu
