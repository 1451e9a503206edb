#pragma once

#include <string_view>
#include <variant>

#include "ir/graph/primitive.h"

namespace braze::detail {
namespace cpu {
struct Reg;
}

/// A pointwise primitive's code on both back ends.
struct Templates {
  using In = const cpu::Reg&;
  /// Writes LLVM IR. Registers have no sign, so it may take the operands' dtype after them.
  using Cpu = std::variant<std::monostate, cpu::Reg (*)(In), cpu::Reg (*)(In, In), cpu::Reg (*)(In, In, In),
                           cpu::Reg (*)(In, DType), cpu::Reg (*)(In, In, DType)>;

  Cpu cpu;
  /// CUDA C for each kind of dtype. `$<n>` is operand n, `$f` the suffix of float functions and literals,
  /// `$T` the type, and `$U` an unsigned type that holds it, in which arithmetic may wrap.
  std::string_view floats, integers, bools;
  bool calls_libm_for_f64 = false;  ///< On the CPU, the C library's function of the op's name.
};

/// Empty for `cast`, `custom` and `check`, which the printers write themselves.
Templates templates(Pointwise op);

}  // namespace braze::detail
