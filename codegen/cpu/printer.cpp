#include "codegen/cpu/printer.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/loops.h"

namespace braze::detail::cpu {
namespace {

void write_schedule(Loops& loops) {
  switch (loops.kernel.schedule) {
    case Schedule::pointwise: return write_pointwise(loops);
    case Schedule::tiled: return write_tiled(loops);
    case Schedule::row:
    case Schedule::column: return write_reduction(loops);
    case Schedule::row_scan:
    case Schedule::column_scan: return write_scan(loops);
    case Schedule::row_scatter:
    case Schedule::column_scatter: return write_scatter(loops);
  }
}

}  // namespace

Source print(const Key& key) {
  const Kernel& kernel = key.structure;
  // The prefix keeps a kernel named `tan` apart from the C library's function.
  Source source{.entry = "braze." + kernel.name, .axes = std::vector<Source::Axis>(kernel.outer)};
  Writer writer(key.choices.processor);
  writer.define(fmt::format("i32 @{}(ptr %buffers, ptr %scalars, ptr %parameters, ptr %scratch, ptr %box)",
                            source.entry),
                [&] {
                  Loops loops(kernel, key.choices, key.choices.unroll, writer, source);
                  write_schedule(loops);
                  writer.statement("ret " + loops.body.fault_code().typed());
                  source.cycles_per_point = static_cast<double>(cost_of(kernel)) / loops.width;
                });
  source.text = fmt::format("; {} schedule\n{}", name_of(kernel.schedule), writer.finish());
  return source;
}

Launch launch_of(const Source& source, const Kernel& kernel) {
  Launch launch{
      source.parameters.values_for(kernel), {}, source.scratch_bytes(kernel), stores_past_caches(kernel)};
  for (int axis = 0; axis < kernel.outer; ++axis) {
    const auto& [grain, formula] = source.axes[axis];
    const int64_t longest = formula ? formula(kernel) : kernel.sizes[axis];
    launch.cuts.push_back({kernel.sizes[axis], std::min(grain, longest), longest});
  }
  launch.splits_freely = kernel.schedule == Schedule::pointwise || kernel.schedule == Schedule::tiled ||
                         kernel.schedule == Schedule::row || kernel.schedule == Schedule::row_scan;
  launch.cycles = static_cast<double>(numel(kernel.sizes)) * source.cycles_per_point;
  return launch;
}

}  // namespace braze::detail::cpu
