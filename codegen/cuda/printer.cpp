#include "codegen/cuda/printer.h"

#include <utility>

#include "codegen/cuda/schedules.h"
#include "ir/base/error.h"

namespace braze::detail::cuda {
namespace {

struct ScheduleFunctions {
  Choices (*choose)(const Kernel&);
  Source (*print)(const Key&);
};

ScheduleFunctions functions_for(const Kernel& kernel) {
  switch (kernel.schedule) {
    case Schedule::tiled:
      if (has_tiles(kernel)) return {choose_tiled, print_tiled};
      [[fallthrough]];
    case Schedule::pointwise: return {choose_pointwise, print_pointwise};
    case Schedule::row:
    case Schedule::column: return {choose_reduction, print_reduction};
    case Schedule::row_scan:
    case Schedule::column_scan: return {choose_scan, print_scan};
    case Schedule::row_scatter:
    case Schedule::column_scatter: break;
  }
  bug("a GPU has no {} schedule", name_of(kernel.schedule));
}

/// No fewer than the arguments that any schedule takes for this structure.
size_t most_arguments_of(const Kernel& structure) {
  constexpr size_t for_each_axis = 8, for_the_launch = 10;
  size_t count = structure.buffers.size() + structure.scalars.size() +
                 for_each_axis * structure.sizes.size() + for_the_launch;
  for (const Instr& instr : structure.body)
    count += std::ranges::count_if(instr.at.strides, [](int64_t stride) { return stride > 1; }) +
             instr.indirect.size() + (instr.at.offset != 0) + (instr.code == Code::within);
  return count;
}

}  // namespace

Key key_of(Kernel kernel) {
  Key key{structure_of(kernel, Shape(kernel.sizes.size(), 1)), functions_for(kernel).choose(kernel)};
  key.choices.is_narrow = fits_32_bits(kernel);
  if (most_arguments_of(key.structure) > most_arguments) key.choices.numbers = std::move(kernel);
  return key;
}

Source print(const Key& key) { return functions_for(key.structure).print(key); }

Launch launch_of(const Source& source, const Kernel& kernel) {
  constexpr int64_t most_blocks_x = 0x7fffffff, most_blocks_y = 0xffff;
  const int64_t blocks = source.blocks(kernel), grid_y = ceil_div(blocks, most_blocks_x);
  if (grid_y > most_blocks_y)
    fail("{} needs {} blocks of threads, more than a GPU can launch", kernel.name, blocks);
  // With a buffer's shared offset in its pointer, every slice has one source, and accesses of equal strides
  // share their index.
  Shape displacements = shared_offsets(kernel);
  for (size_t slot = 0; slot < displacements.size(); ++slot)
    displacements[slot] *= size_of(kernel.buffers[slot].dtype);
  return {.grid = {static_cast<uint32_t>(ceil_div(blocks, grid_y)), static_cast<uint32_t>(grid_y)},
          .block = static_cast<uint32_t>(source.threads),
          .displacements = std::move(displacements),
          .scalars = kernel.scalars.size(),
          .takes_fault_flag = kernel.has(Code::fault),
          .parameters = source.parameters.values_for(kernel)};
}

}  // namespace braze::detail::cuda
