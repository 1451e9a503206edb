#pragma once

#include "codegen/cpu/writer.h"
#include "fuser/group/nest.h"

namespace braze::detail::cpu {

/// What holds a dtype in a register: i1 for bools, and for halves their bits as i16.
Element element_of(DType dtype);
/// What holds a dtype in memory, where a bool is a byte.
Element stored_element_of(DType dtype);

Reg constant(Writer& writer, DType dtype, const Scalar& value);

/// `op` on operands of which the last has dtype `from`. Only a cast looks at `to`.
Reg apply(Pointwise op, DType from, DType to, const Regs& operands);
/// Instruction i of a nest on these operands. Knowing what made the operands can save work.
Reg apply(const Nest& nest, int i, const Regs& operands);

}  // namespace braze::detail::cpu
