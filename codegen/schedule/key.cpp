#include "codegen/schedule/key.h"

#include <cstdlib>
#include <utility>

namespace braze::detail {

Shape shared_offsets(const Kernel& kernel) {
  Shape shared(kernel.buffers.size());
  for (const Instr& instr : kernel.body)
    if (instr.is_access()) shared[instr.slot] = instr.at.offset;
  for (const Instr& instr : kernel.body)
    if (instr.is_access() && shared[instr.slot] != instr.at.offset) shared[instr.slot] = 0;
  return shared;
}

Kernel structure_of(Kernel kernel, const Shape& longest) {
  constexpr int64_t first_label = longest_short_stride + 1;
  const Shape shared = shared_offsets(kernel);
  std::vector<Linear> positions;
  std::vector<Shape> layouts;
  Shape jumps;
  for (Instr& instr : kernel.body) {
    if (!instr.has_position()) continue;
    if (instr.is_access()) instr.at.offset -= shared[instr.slot];
    if (instr.at.offset != 0) instr.at.offset = 1 + slot_for(positions, instr.at);
    const int64_t label = first_label + slot_for(layouts, instr.at.strides);
    for (size_t axis = 0; axis < instr.at.strides.size(); ++axis)
      if (std::abs(instr.at.strides[axis]) > longest[axis]) instr.at.strides[axis] = label;
    for (Indirect& term : instr.indirect)
      term = {term.index, term.stride == 1 ? 1 : first_label + slot_for(jumps, term.stride), 0};
    instr.limit = 0;
  }
  std::ranges::fill(kernel.sizes, 0);
  for (KernelBuffer& buffer : kernel.buffers) buffer.alignment = 0;
  if (kernel.chunks) kernel.chunks->total = 0;
  kernel.band_rows = kernel.band_rows > 0;
  return kernel;
}

size_t hash_of(const Kernel& structure) {
  size_t hash = structure.sizes.size();
  for (const Instr& instr : structure.body)
    for (const int64_t part :
         {int64_t(instr.code), int64_t(instr.dtype), int64_t(instr.op), instr.value.bits()})
      hash = hash * 1000003 + part;
  return hash;
}

Kernel without_names(Kernel kernel) {
  for (Instr& instr : kernel.body) instr.name.clear();
  for (KernelBuffer& buffer : kernel.buffers) buffer.name.clear();
  return kernel;
}

int ParameterTable::add(const std::string& name, Formula formula) {
  const int position = slot_for(names_, name);
  if (position == formulas_.size()) formulas_.push_back(std::move(formula));
  return position;
}

std::vector<int64_t> ParameterTable::values_for(const Kernel& kernel) const {
  std::vector<int64_t> values;
  for (const Formula& formula : formulas_) values.push_back(formula(kernel));
  return values;
}

}  // namespace braze::detail
