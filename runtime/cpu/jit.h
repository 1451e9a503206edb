#pragma once

#include "codegen/cpu/printer.h"
#include "runtime/exec/device.h"

namespace braze::detail::cpu {

struct IsaName {
  std::string_view name;
  Isa isa;
};

/// What this processor can run, best first.
std::vector<IsaName> supported_isas();

/// This processor, or the lesser instruction set that BRAZE_CPU_ISA names, and the LLVM that was found.
Processor host_processor();
Processor host_processor(Isa isa);

/// Points at an Entry, and keeps it loaded.
using MachineCode = std::shared_ptr<const void>;

struct CompiledKernel {
  Launch launch;
  MachineCode code;
};

/// Each kernel's function, from memory, from the disk cache or from LLVM. Throws an Error if LLVM is missing.
std::vector<CompiledKernel> jit_compile(std::span<const Kernel* const> kernels, const Processor& processor);

Component isa_component();

}  // namespace braze::detail::cpu
