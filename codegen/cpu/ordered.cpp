// The schedules whose inner points run in order: scans and scatters.

#include <fmt/core.h>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/math.h"
#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {
namespace {

/// Columns whose running sums stay in the cache.
constexpr int64_t scanned_columns = 2048;

/// Every inner point of one outer point, with lanes along the last axis.
void along_rows(Loops& loops, const Regs& carried, const Loops::Step& step) {
  loops.inner_axes(loops.last, loops.kernel.whole_body(), carried, [&](const Regs& now) {
    return loops.vectors(loops.last, 0, loops.extent(loops.last), now, step);
  });
}

/// Every inner point in turn, and at each, vectors across the box: the order of memory.
void across_columns(Loops& loops, const std::function<void()>& step) {
  loops.inner_axes(loops.last + 1, loops.kernel.whole_body(), {},
                   without_carried([&] { loops.vectors(loops.kernel.outer - 1, step); }));
}

/// The running sums of the lanes of one vector. Runs of lanes are joined in pairs, the second adding the last
/// sum of the first to each of its own, so rounding cannot put neighbouring sums out of order.
Reg prefix_sums(Reg x) {
  const int width = x.type.lanes;
  const Reg zeros = x.writer->broadcast(x.writer->constant(x.type.element, 0), width);
  for (int run = 1; run < width; run *= 2) {
    std::vector<int64_t> picks(width);
    for (int lane = 0; lane < width; ++lane)
      picks[lane] = lane & run ? width + ((lane & ~run) | (run - 1)) : lane;
    x = x + pick_lanes(zeros, x, picks);
  }
  return x;
}

void scan_rows(Loops& loops, const std::vector<int>& scans) {
  BodyWriter& body = loops.body;
  Regs starts;
  for (const int i : scans)
    starts.push_back(loops.w.broadcast(body.value(loops.kernel.body[i].operands[1]), loops.width));
  along_rows(loops, starts, [&](Regs carries) {
    body.compute();
    const Lanes& lanes = loops.access.lanes;
    const std::vector<int64_t> last_lane(lanes.width, lanes.width - 1);
    loops.w.name_after("scan");
    for (size_t k = 0; k < scans.size(); ++k) {
      Reg terms = loops.w.broadcast(body.value(loops.kernel.body[scans[k]].operands[0]), lanes.width);
      if (lanes.mask) terms = select(lanes.mask, terms, 0);
      body.value(scans[k]) = from_parts(lanes.parts, [&](int part) {
        const Reg sums = prefix_sums(terms.part(part)), before = carries[k];
        carries[k] = before + pick_lanes(sums, last_lane);
        return before + sums;
      });
    }
    body.run();
    return carries;
  });
}

void scan_columns(Loops& loops, const std::vector<int>& scans) {
  BodyWriter& body = loops.body;
  Accessor& access = loops.access;
  const int across = loops.kernel.outer - 1;
  const auto address = [&](int i) {
    const DType dtype = loops.kernel.body[i].dtype;
    const Reg start = access.scratch(fmt::format("v{}.sums", i), scanned_columns * size_of(dtype));
    return advance(start, element_of(dtype), access.indices[across] - access.begin(across));
  };
  loops.masked_vectors(across, [&] {
    body.compute();
    for (const int i : scans) access.store_vectors(address(i), body.value(loops.kernel.body[i].operands[1]));
  });
  across_columns(loops, [&] {
    body.compute();
    loops.w.name_after("scan");
    for (const int i : scans) {
      const Instr& scan = loops.kernel.body[i];
      body.value(i) = access.load_vectors(address(i), element_of(scan.dtype)) + body.value(scan.operands[0]);
      access.store_vectors(address(i), body.value(i));
    }
    body.run();
  });
  loops.source.axes[across].longest = [](const Kernel&) { return scanned_columns; };
}

Reg sum_of(DType dtype, const Reg& a, const Reg& b) {
  if (dtype == DType::boolean) return a | b;
  if (!is_half(dtype)) return a + b;
  const auto wide = [&](const Reg& x) { return apply(Pointwise::cast, dtype, DType::f32, {x}); };
  const Reg left = wide(a), right = wide(b);
  return apply(Pointwise::cast, DType::f32, dtype, {left + right});
}

/// Lanes along inner axes may mean one element. So they go through scratch memory, and are stored one by one.
void scatter_lanes(Loops& loops, const std::vector<int>& stores) {
  Accessor& access = loops.access;
  BodyWriter& body = loops.body;
  const int last = loops.last, count = access.lanes.width * access.lanes.parts;
  const auto spill = [&](const std::string& name, const Reg& value) {
    const Reg memory = access.scratch(name, int64_t{loops.width} * loops.unroll * 8);
    access.store_vectors(memory, value);
    const Element element = value.type.element == Element::i1 ? Element::i8 : value.type.element;
    return [=](const Reg& lane) { return load(advance(memory, element, lane), {element}); };
  };
  loops.w.name_after("scatter");
  using Spilled = std::function<Reg(const Reg&)>;
  struct Run {  // Neighbouring stores through the same indices.
    const Instr* first;
    Spilled shift;
    std::vector<std::pair<Reg, Spilled>> starts_and_values;
  };
  std::vector<Run> runs;
  for (const int i : stores) {
    const Instr& instr = loops.kernel.body[i];
    if (runs.empty() || runs.back().first->indirect != instr.indirect ||
        runs.back().first->mask != instr.mask) {
      Reg shift = instr.indirect.empty() ? loops.w.constant(Element::i32, 0) : body.shift(i);
      // A lane whose index was out of range is marked by a negative shift.
      if (instr.mask >= 0) shift = select(body.value(instr.mask), shift, -1);
      runs.push_back({&instr, spill(fmt::format("v{}.shifts", i), shift)});
    }
    runs.back().starts_and_values.emplace_back(
        access.address(i), spill(fmt::format("v{}.lanes", i), body.value(instr.operands[0])));
  }
  const Reg live = access.lanes.mask ? math::at_most(loops.extent(last) - access.indices[last], count)
                                     : loops.w.constant(Element::i64, count);
  loops.w.loop("lane", 0, live, 1, [&](const Reg& lane) {
    for (const Run& run : runs) {
      const Element element = stored_element_of(run.first->dtype);
      const Reg offset = convert("sext", run.shift(lane), Element::i64);
      const auto write = [&] {
        for (const auto& [start, values] : run.starts_and_values) {
          const Reg at = advance(start, element, offset), value = values(lane);
          store(at, run.first->accumulates ? sum_of(run.first->dtype, load(at, {element}), value) : value);
        }
      };
      run.first->mask >= 0 ? loops.w.branch(offset >= 0, write) : write();
    }
  });
}

}  // namespace

void write_scan(Loops& loops) {
  const Kernel& kernel = loops.kernel;
  const std::vector<int> scans =
      kernel.select(kernel.whole_body(), [](const Instr& i) { return i.code == Code::scan; });
  if (has_rows(kernel)) return loops.outer(kernel.outer, [&] { scan_rows(loops, scans); });
  loops.outer(kernel.outer - 1, [&] { scan_columns(loops, scans); });
}

void write_scatter(Loops& loops) {
  const Kernel& kernel = loops.kernel;
  BodyWriter& body = loops.body;
  const std::vector<int> stores =
      kernel.select(kernel.whole_body(), [](const Instr& i) { return i.scatters; });
  const std::vector<int> others =
      kernel.select(kernel.whole_body(), [](const Instr& i) { return !i.scatters; });
  const auto by_rows = [&] {
    body.run(others);
    scatter_lanes(loops, stores);
  };
  if (has_rows(kernel))
    return loops.outer(kernel.outer, [&] { along_rows(loops, {}, without_carried(by_rows)); });

  const auto by_columns = [&] {
    body.run(others);
    loops.w.name_after("scatter");
    for (const int i : stores) {
      const Instr& store = kernel.body[i];
      const Reg mask = store.mask < 0 ? Reg() : body.value(store.mask), shift = body.shift(i);
      const auto write = [&](const Reg& lanes) {
        Reg value = body.value(store.operands[0]);
        if (store.accumulates) value = sum_of(store.dtype, loops.access.load(i, lanes, shift), value);
        loops.access.store(i, value, lanes, shift);
      };
      // A branch is cheaper than masked vectors.
      mask&& mask.type.lanes == 1 ? loops.w.branch(mask, [&] { write({}); }) : write(mask);
    }
  };
  loops.outer(kernel.outer - 1, [&] { across_columns(loops, by_columns); });
}

}  // namespace braze::detail::cpu
