#include "codegen/cpu/printer.h"

#include <fmt/format.h>

#include "codegen/cpu/loops.h"

namespace braze::detail::cpu {
namespace {

/// Strides along an axis of size 1 mean nothing, so they get the values that make the simplest code.
Kernel without_idle_strides(Kernel kernel) {
  for (Instr& instr : kernel.body) {
    for (int axis = 0; axis < instr.at.strides.size(); ++axis) {
      if (kernel.sizes[axis] == 1) instr.at.strides[axis] = instr.code == Code::store && axis < kernel.outer;
    }
  }
  return kernel;
}

void write_schedule(Loops& loops) {
  switch (loops.kernel.schedule) {
    case Schedule::pointwise: return write_pointwise(loops);
    case Schedule::tiled: return write_tiled(loops);
    case Schedule::row: return write_rows(loops);
    case Schedule::column: return write_columns(loops);
    case Schedule::row_scan:
    case Schedule::column_scan: return write_scan(loops);
    case Schedule::row_scatter:
    case Schedule::column_scatter: return write_scatter(loops);
  }
}

}  // namespace

Program print(const Kernel& scheduled, const Target& target) {
  const Kernel kernel = without_idle_strides(scheduled);
  Program program;
  // The prefix keeps a kernel named `tan` apart from the C library's function.
  program.entry = "braze." + kernel.name;
  for (int axis = 0; axis < kernel.outer; ++axis) {
    program.cuts.push_back({kernel.sizes[axis], 1, kernel.sizes[axis]});
  }

  program.splits_freely = kernel.schedule == Schedule::pointwise || kernel.schedule == Schedule::tiled ||
                          kernel.schedule == Schedule::row || kernel.schedule == Schedule::row_scan;

  Writer writer(target);
  writer.define(fmt::format("i32 @{}(ptr %buffers, ptr %scalars, ptr %parameters, ptr %scratch, ptr %box)",
                            program.entry),
                [&] {
                  Loops loops(kernel, writer, program);
                  write_schedule(loops);
                  writer.statement("ret " + loops.body.fault_code().typed());
                  program.cycles = static_cast<double>(numel(kernel.sizes)) / loops.width * cost_of(kernel);
                });
  program.source = fmt::format("; {} schedule\n{}", name_of(kernel.schedule), writer.finish());
  return program;
}

Program print_outline(const Kernel& kernel, Target target) {
  target.outline = true;
  Program program = print(kernel, target);
  // What the lines that stand for ops leave unsaid.
  const auto add = [&](std::initializer_list<int64_t> numbers) {
    for (const int64_t number : numbers) program.source.append(fmt::format_int(number).c_str()) += ' ';
  };
  add({int(target.isa), target.llvm});
  for (const Instr& instr : kernel.body) {
    add({int(instr.code), int(instr.dtype), int(instr.op), static_cast<int64_t>(instr.value.bits()),
         instr.mask, std::ssize(instr.operands)});
    for (const int operand : instr.operands) add({operand});
  }
  program.source += '\n';
  return program;
}

}  // namespace braze::detail::cpu
