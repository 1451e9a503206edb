#include "codegen/schedule/stages.h"

#include <algorithm>
#include <utility>

namespace braze::detail {

int64_t unbatched_points(const Kernel& kernel) {
  // Columns have many chunks, whose partial results must not grow with a large batch.
  constexpr int64_t most_excess = 16;
  if (kernel.lanes_are_inner()) return 1;
  return std::max(kernel.sizes[kernel.outer - 1], kernel.outer_points() / most_excess);
}

int64_t chunk_length_for(const Kernel& kernel, int64_t chunks) {
  // Chunks of a row start at multiples of this, so that they keep its alignment.
  constexpr int64_t row_multiple = 64;
  const int64_t size = kernel.sizes[kernel.outer];
  const int64_t multiple = kernel.lanes_are_inner() && size == kernel.inner_points() ? row_multiple : 1;
  return std::max<int64_t>(ceil_div(ceil_div(size, chunks), multiple) * multiple, 2);
}

void cut_into_chunks(Kernel& kernel, int64_t length) {
  for (Instr& instr : kernel.body)
    if (instr.has_position())
      instr.at.strides.insert(instr.at.strides.begin(), instr.at.strides[kernel.outer] * length);
  kernel.chunks = Chunks{std::exchange(kernel.sizes[kernel.outer], length)};
  kernel.sizes.insert(kernel.sizes.begin(), ceil_div(kernel.chunks->total, length));
  ++kernel.outer;
}

void drop_idle_outer_axis(Kernel& kernel) {
  if (kernel.outer != 2 || kernel.sizes[1] != 1) return;
  Shape order = all_dims(std::ssize(kernel.sizes));
  order.erase(order.begin() + 1);
  reorder_axes(kernel, order, 1);
}

int Draft::add(Instr instr) {
  if (instr.has_position()) instr.at.strides.resize(nest_.sizes.size());
  nest_.body.push_back(std::move(instr));
  return static_cast<int>(nest_.body.size()) - 1;
}

int Draft::constant(Scalar value, DType dtype) { return add(constant_instr(value, dtype)); }

int Draft::index(Linear at) { return add({.code = Code::index, .dtype = DType::i64, .at = std::move(at)}); }

int Draft::apply(Pointwise op, std::vector<int> operands) {
  const DType dtype =
      row(op).promotion == Promotion::compare ? DType::boolean : nest_.body[operands.back()].dtype;
  return add({.code = Code::apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

int Draft::cast(int value, DType dtype) {
  if (nest_.body[value].dtype == dtype) return value;
  return add({.code = Code::apply, .dtype = dtype, .op = Pointwise::cast, .operands = {value}});
}

int Draft::reduce(Reduction reduction, int value) {
  return add(
      {.code = Code::reduce, .dtype = nest_.body[value].dtype, .reduction = reduction, .operands = {value}});
}

int Draft::both(int mask, int condition) {
  return mask < 0 ? condition : apply(Pointwise::bit_and, {mask, condition});
}

int Draft::load(Instr element) {
  element.code = Code::load;
  element.operands.clear();
  element.accumulates = element.scatters = false;
  return add(std::move(element));
}

int Draft::store(Instr element, int value) {
  element.code = Code::store;
  element.operands = {value};
  element.accumulates = element.scatters = false;
  return add(std::move(element));
}

int Draft::accumulate(Instr element, Pointwise op, int value) {
  element.op = op;
  const int made = store(std::move(element), value);
  nest_.body[made].accumulates = true;
  return made;
}

int Draft::increase(const Instr& element, int value) {
  const DType wide = compute_dtype(nest_.body[value].dtype);
  const int old = cast(load(element), wide);
  return store(element, cast(apply(Pointwise::add, {old, cast(value, wide)}), element.dtype));
}

Instr Stages::scratch(std::string name, DType dtype, int64_t elements) {
  buffers_.push_back({.dtype = dtype, .alignment = 16, .name = std::move(name)});
  result_.scratch_bytes.push_back(elements * size_of(dtype));
  return {.dtype = dtype, .slot = static_cast<int>(buffers_.size()) - 1};
}

void Stages::add_pointwise(Nest nest) {
  nest.outer = static_cast<int>(nest.sizes.size());
  Kernel kernel = arranged(std::move(nest), machine);
  kernel.schedule = Schedule::pointwise;
  add(std::move(kernel));
}

}  // namespace braze::detail
