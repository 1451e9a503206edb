#include "codegen/cpu/loops.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "codegen/cpu/math.h"

namespace braze::detail::cpu {
namespace {

// Indices and random bits are i64 in kernels that are mostly float, so they do not narrow the vectors.
int width_of(const Kernel& kernel, const Target& target) {
  const std::vector<uint64_t> varying = varying_axes(kernel);
  const bool has_indices =
      std::ranges::any_of(kernel.body, [](const Instr& i) { return !i.indirect.empty(); });
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    const bool in_memory = instr.code == Code::store || (instr.code == Code::load && !has_indices);
    if (varying[i] != 0 && (instr.dtype == DType::f64 || (instr.dtype == DType::i64 && in_memory))) {
      return target.vector_bytes() / 8;
    }
  }
  return target.vector_bytes() / 4;
}

// Independent vectors hide the latency of polynomials and sums. Long bodies would take too long to compile.
int affordable_parts(const Kernel& kernel) {
  const int cost = cost_of(kernel);
  return cost <= 160 ? 4 : cost <= 300 ? 2 : 1;
}

/// Of the loads and stores that have an element of their own for each point.
int64_t bytes_per_point(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const Instr& instr : kernel.body)
    if (instr.is_access() && instr.indirect.empty() && std::ranges::count(instr.at.strides, 0) == 0)
      bytes += size_of(instr.dtype);
  return bytes;
}

/// The fewest vectors that cover a cache line of every tensor.
int parts_of_line(const Kernel& kernel, int width) {
  int narrowest = 8;
  for (const Instr& instr : kernel.body)
    if (instr.is_access()) narrowest = std::min<int>(narrowest, size_of(instr.dtype));
  return std::max(1, line_bytes / (width * narrowest));
}

int unroll_of(const Kernel& kernel, const Target& target, int width) {
  // A step that asks for more cache lines than can be in flight waits for them before it does any arithmetic.
  constexpr int64_t most_bytes_in_flight = int64_t{24} * line_bytes;
  int64_t bytes = 0;
  for (const Instr& instr : kernel.body)
    if (kernel.schedule == Schedule::pointwise && is_streamed(instr, kernel.outer - 1))
      bytes += size_of(instr.dtype);
  int wanted = std::min(affordable_parts(kernel), 4 * bytes * width > most_bytes_in_flight ? 2 : 4);
  // Main memory does best when tensors take turns line by line. But a row's sum must keep its order.
  if (kernel.schedule == Schedule::pointwise ? is_bound_by_memory(kernel)
                                             : target.is_amd() && streams_long_rows(kernel))
    wanted = std::min(wanted, parts_of_line(kernel, width));
  if (suits_squares(kernel, target)) wanted = std::min(wanted, square_side / width);
  // Many short rows would never reach the unrolled loop.
  const int64_t length = kernel.lanes_are_inner() ? kernel.sizes.back() : kernel.sizes[kernel.outer - 1];
  if (length >= int64_t{width} * wanted || numel(kernel.sizes) / length < many_rows) return wanted;
  return length >= 2 * int64_t{width} ? 2 : 1;
}

Loops::Step without_carried(const std::function<void()>& step) {
  return [&](const Regs&) {
    step();
    return Regs{};
  };
}

}  // namespace

int cost_of(const Instr& instr) {
  if (instr.code == Code::constant || instr.code == Code::scalar) return 0;
  return instr.code == Code::apply ? row(instr.op).cost : 2;
}

int cost_of(const Nest& nest) {
  int cost = 0;
  for (const Instr& instr : nest.body) cost += cost_of(instr);
  return cost;
}

bool exceeds_caches(const Kernel& kernel) {
  constexpr int64_t most_bytes_in_cache = int64_t{24} << 20;
  const int64_t bytes = bytes_per_point(kernel);
  return bytes != 0 && numel(kernel.sizes) > most_bytes_in_cache / bytes;
}

bool is_bound_by_memory(const Kernel& kernel) {
  constexpr int most_cost_per_byte = 2;
  return exceeds_caches(kernel) && cost_of(kernel) <= most_cost_per_byte * bytes_per_point(kernel);
}

Loops::Loops(const Kernel& kernel, Writer& writer, Program& program)
    : kernel(kernel),
      w(writer),
      program(program),
      access(kernel, writer, program),
      body(kernel, writer, access),
      width(width_of(kernel, writer.target())),
      unroll(unroll_of(kernel, writer.target(), width)) {}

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
  const Reg total = access.parameter("total", kernel.chunks->total);
  return math::at_most(total - access.indices[0] * size, size);
}

Regs Loops::points(int axis, const Reg& begin, const Reg& end, const Regs& carried, const Step& step) {
  return along(axis, begin, end, 1, carried, step).carried;
}

void Loops::outer(int count, const std::function<void()>& inner, int first) {
  body.compute(body.all());
  if (first == count) return inner();
  points(first, access.begin(first), access.end(first), {},
         without_carried([&] { outer(count, inner, first + 1); }));
}

Regs Loops::leading_inner_axes(const Pass& pass, const Regs& carried, const Step& inner, int first) {
  const int axis = kernel.outer + first;
  if (axis + 1 == kernel.sizes.size()) return inner(carried);
  return points(axis, 0, extent(axis), carried, [&](const Regs& now) {
    body.compute(pass.loop);
    return leading_inner_axes(pass, now, inner, first + 1);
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
  return masked_vectors(axis, whole.index, end, merge(whole.carried), step);
}

Writer::Exit Loops::whole_vectors(int axis, const Reg& begin, const Reg& end, const Regs& carried,
                                  const Step& step) {
  access.lanes = {axis, width, unroll};
  return along(axis, begin, end - (width * unroll - 1), width * unroll, carried, step);
}

void Loops::whole_steps(int axis, const Reg& begin, int64_t points, const std::function<void()>& step) {
  access.lanes = {axis, width, unroll};
  if (points == int64_t{width} * unroll)
    body.inside(axis, begin, step);
  else
    whole_vectors(axis, begin, begin + points, {}, without_carried(step));
  access.lanes = {};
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
  program.cuts[axis].grain = int64_t{width} * unroll;

  vectors(axis, access.begin(axis), access.end(axis), {}, without_carried(step),
          [](const Regs& none) { return none; });
}

void Loops::masked_vectors(int axis, const std::function<void()>& step) {
  masked_vectors(axis, access.begin(axis), access.end(axis), {}, without_carried(step));
}

void Loops::aligned_vectors(int axis, const Reg& begin, const Reg& end, const std::function<void()>& step) {
  const auto both_loops = [&](const Reg& from, const Reg& to) {
    vectors(axis, from, to, {}, without_carried(step), [](const Regs& none) { return none; });
  };
  const Reg head = access.points_before_line(axis, begin);
  if (!head) return both_loops(begin, end);
  // One copy of the code serves the head and the rest.
  const Reg middle = math::at_most(begin + head, end);
  w.loop("side", convert("zext", head == 0, Element::i64), 2, 1, [&](const Reg& side) {
    both_loops(select(side == 0, begin, middle), select(side == 0, middle, end));
  });
}

bool Loops::has_short_rows() const {
  const Shape& sizes = kernel.sizes;
  return sizes.size() >= 2 && sizes.back() > 1 && sizes[sizes.size() - 2] >= many_rows &&
         (sizes.back() <= width / 2 || packed_parts() != 0);
}

int Loops::packed_parts() const {
  const int last = kernel.outer - 1;
  const int64_t columns = kernel.sizes[last];
  const auto allows = [&](const Instr& instr) {
    return instr.code != Code::store ||
           (instr.mask < 0 && instr.indirect.empty() && instr.at.strides[last] == 1 &&
            instr.at.strides[last - 1] == columns);
  };
  if (columns > std::min<int64_t>(width, longest_short_stride) || !std::ranges::all_of(kernel.body, allows))
    return 0;
  const int fewest = static_cast<int>(columns / std::gcd(columns, width)),
            affordable = affordable_parts(kernel);
  return fewest >= 2 * affordable ? 0 : fewest * std::max(1, affordable / fewest);
}

void Loops::short_rows(int axis, const std::function<void()>& step) {
  const int columns = static_cast<int>(kernel.sizes[axis + 1]), rows = width / columns;
  program.cuts[axis].grain = rows;
  program.cuts[axis + 1].grain = columns;
  Reg rest = access.begin(axis);
  if (const int parts = packed_parts()) {
    const int64_t stride = program.cuts[axis].grain = parts * width / columns;
    access.lanes = {axis, width, parts, columns, {}, true};
    body.inside(axis + 1, {}, [&] {
      body.compute(body.all());
      rest = along(axis, rest, access.end(axis) - (stride - 1), stride, {}, without_carried(step)).index;
    });
  }
  w.name_after("rows");
  access.lanes = {axis, width, 1, columns, leading_lanes(w.constant(Element::i64, rows * columns))};
  body.inside(axis + 1, {}, [&] {
    body.compute(body.all());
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
