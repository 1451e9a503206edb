#include "tests/support/sketch.h"

#include <algorithm>

#include "ir/base/error.h"
#include "runtime/exec/tensor.h"
#include "runtime/reference/arithmetic.h"

namespace braze::detail::sketch {
namespace {

using Column = std::vector<Scalar>;  // One value for each point.

reference::Elements to_elements(const Column& column, DType dtype) {
  reference::Reals reals;
  reference::Integers integers;
  for (const Scalar& value : column) {
    if (is_floating(dtype))
      reals.push_back(value.to_double());
    else
      integers.push_back(value.to_int());
  }
  if (is_floating(dtype)) return reals;
  return integers;
}

Column to_column(const reference::Elements& elements, DType dtype) {
  Column column;
  std::visit(
      [&](const auto& values) {
        for (const auto value : values) column.push_back(Scalar(value).to(dtype));
      },
      elements);
  return column;
}

/// Runs each instruction at all points before the next.
class Interpreter {
 public:
  Interpreter(const Kernel& kernel, Memory& memory) : kernel_(kernel), memory_(memory) {
    Linear along_chunks{0, Shape(kernel.sizes.size())};
    if (kernel.chunks) {
      along_chunks.strides[0] = kernel.sizes[kernel.outer];
      along_chunks.strides[kernel.outer] = 1;
    }
    for (const int64_t at : positions(along_chunks))
      exists_.push_back(!kernel.chunks || at < kernel.chunks->total);
    for (const Instr& instr : kernel.body) values_.push_back(evaluate(instr));
  }

 private:
  Shape positions(const Linear& at) const {
    Shape all;
    for_each_offset(kernel_.sizes, at.strides, at.offset, [&](int64_t offset) { all.push_back(offset); });
    return all;
  }

  Column evaluate(const Instr& instr) {
    if (instr.code == Code::constant) return Column(exists_.size(), instr.value.to(instr.dtype));
    if (instr.code == Code::apply) return apply(instr);
    if (instr.code == Code::reduce) return reduce(instr);
    Column column(exists_.size(), Scalar(0).to(instr.dtype));
    const Shape at = positions(instr.at);
    for (size_t p = 0; p < column.size(); ++p) {
      if (!exists_[p] || (instr.mask >= 0 && !values_[instr.mask][p].to_bool())) continue;
      const auto address = [&] { return &memory_[instr.slot].at(at[p] * size_of(instr.dtype)); };
      if (instr.code == Code::index) column[p] = at[p];
      if (instr.code == Code::within) column[p] = at[p] >= 0 && at[p] < instr.limit;
      if (instr.code == Code::load) column[p] = Scalar::load(instr.dtype, address());
      if (instr.code == Code::store) values_[instr.operands[0]][p].store(instr.dtype, address());
    }
    return column;
  }

  Column apply(const Instr& instr) const {
    std::vector<reference::Elements> operands;
    for (const int i : instr.operands) operands.push_back(to_elements(values_[i], kernel_.body[i].dtype));
    if (instr.op == Pointwise::cast) return to_column(operands[0], instr.dtype);
    return to_column(reference::compute(instr.op, kernel_.body[instr.operands[0]].dtype, operands).value(),
                     instr.dtype);
  }

  Column reduce(const Instr& instr) const {
    const int64_t inner = kernel_.inner_points();
    Column column;
    for (size_t first = 0; first < exists_.size(); first += inner) {
      Column row;
      for (size_t p = first; p < first + inner; ++p)
        if (exists_[p]) row.push_back(values_[instr.operands[0]][p]);
      const auto result =
          reference::reduce_rows(instr.reduction, to_elements(row, instr.dtype), 1, std::ssize(row));
      column.resize(first + inner, to_column(result, instr.dtype)[0]);
    }
    return column;
  }

  const Kernel& kernel_;
  Memory& memory_;
  std::vector<bool> exists_;
  std::vector<Column> values_;
};

}  // namespace

Sketch::Sketch(Schedule how, Shape axes, int outer_axes) {
  name = "sketch";
  schedule = how;
  sizes = std::move(axes);
  outer = outer_axes;
}

int Sketch::add(Instr instr) {
  body.push_back(std::move(instr));
  return static_cast<int>(body.size()) - 1;
}

int Sketch::constant(Scalar value, DType dtype) { return add({.dtype = dtype, .value = value.to(dtype)}); }

int Sketch::scalar(DType dtype) {
  scalars.push_back(dtype);
  return add({.code = Code::scalar, .dtype = dtype, .slot = static_cast<int>(scalars.size()) - 1});
}

int Sketch::within(Linear at, int64_t limit) {
  return add({.code = Code::within, .dtype = DType::boolean, .at = std::move(at), .limit = limit});
}

int Sketch::load(DType dtype, Linear at, int mask) {
  const int slot = static_cast<int>(buffers.size());
  buffers.push_back({dtype, 16, true, false});
  return add({.code = Code::load, .dtype = dtype, .mask = mask, .slot = slot, .at = std::move(at)});
}

int Sketch::apply(Pointwise op, std::vector<int> operands) {
  const DType dtype = row(op).promotion == Promotion::compare ? DType::boolean : body[operands.back()].dtype;
  return add({.code = Code::apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

int Sketch::cast(int value, DType to) {
  return add({.code = Code::apply, .dtype = to, .op = Pointwise::cast, .operands = {value}});
}

int Sketch::reduce(Reduction reduction, int value) {
  return add({.code = Code::reduce, .dtype = body[value].dtype, .reduction = reduction, .operands = {value}});
}

int Sketch::store(int value, Linear at) {
  const int slot = static_cast<int>(buffers.size());
  buffers.push_back({body[value].dtype, 16, false, true});
  return add({.code = Code::store,
              .dtype = body[value].dtype,
              .operands = {value},
              .slot = slot,
              .at = std::move(at)});
}

int Sketch::overwrite(int load, int value) {
  Instr instr = body[load];
  buffers[instr.slot].written = true;
  instr.code = Code::store;
  instr.operands = {value};
  return add(instr);
}

Linear Sketch::dense(int rank) const {
  Linear at{0, contiguous_strides(rank < 0 ? sizes : Shape(sizes.begin(), sizes.begin() + rank))};
  at.strides.resize(sizes.size());
  return at;
}

Sketch scale_add_relu(int64_t length, double factor) {
  Sketch k(Schedule::pointwise, {length}, 1);
  const int x = k.load(DType::f32, k.dense()), y = k.load(DType::f32, k.dense());
  const int scaled = k.apply(Pointwise::mul, {k.constant(factor, DType::f32), y});
  k.store(k.apply(Pointwise::relu, {k.apply(Pointwise::add, {x, scaled})}), k.dense());
  return k;
}

Memory fill(const Kernel& kernel, const std::vector<Scalar>& values) {
  Memory memory(kernel.buffers.size());
  for (const Instr& instr : kernel.body) {
    if (!instr.is_access()) continue;
    int64_t count = instr.at.offset + 1;
    for (size_t axis = 0; axis < kernel.sizes.size(); ++axis)
      count += std::max<int64_t>(instr.at.strides[axis], 0) * (kernel.sizes[axis] - 1);
    const size_t size = size_of(instr.dtype);
    memory[instr.slot].resize(count * size);
    for (size_t i = 0; i < count; ++i)
      values[(i + i / values.size() * instr.slot) % values.size()].store(instr.dtype,
                                                                         &memory[instr.slot][i * size]);
  }
  return memory;
}

Scalar element(const Kernel& kernel, const Memory& memory, int slot, int64_t at) {
  const DType dtype = kernel.buffers[slot].dtype;
  return Scalar::load(dtype, &memory[slot].at(at * size_of(dtype)));
}

Memory interpret(const Kernel& kernel, Memory memory) {
  const Interpreter interpreter(kernel, memory);
  return memory;
}

Memory run(Device& device, const Kernel& kernel, Memory memory, const std::vector<uint64_t>& scalars) {
  return run(device, *device.compile(kernel), kernel, std::move(memory), scalars);
}

Memory run(Device& device, Launcher& launcher, const Kernel& kernel, Memory memory,
           const std::vector<uint64_t>& scalars) {
  // Guard bytes follow each buffer, since allocators round sizes up and would hide an overrun.
  constexpr size_t guard_bytes = 64;
  constexpr uint8_t guard = 0xa5;
  std::vector<std::unique_ptr<Storage>> storages;
  std::vector<void*> buffers;
  for (size_t slot = 0; slot < memory.size(); ++slot) {
    const int shift = kernel.buffers[slot].alignment % 16;
    memory[slot].resize(memory[slot].size() + guard_bytes, guard);
    storages.push_back(std::make_unique<Storage>(device, memory[slot].size() + shift));
    buffers.push_back(storages.back()->data() + shift);
    device.upload(buffers.back(), memory[slot].data(), memory[slot].size());
  }
  launcher.launch(buffers, scalars);
  for (size_t slot = 0; slot < memory.size(); ++slot) {
    std::vector<uint8_t>& bytes = memory[slot];
    device.download(bytes.data(), buffers[slot], bytes.size());
    if (std::count(bytes.end() - guard_bytes, bytes.end(), guard) != guard_bytes)
      bug("the kernel wrote past buffer {}", slot);
    bytes.resize(bytes.size() - guard_bytes);
  }
  return memory;
}

}  // namespace braze::detail::sketch
