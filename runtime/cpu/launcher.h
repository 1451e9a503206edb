#pragma once

#include <memory>

#include "codegen/cpu/printer.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cpu/jit.h"
#include "runtime/exec/device.h"

namespace braze::detail::cpu {

/// Runs `code` over all of the kernel's points, on as many threads as its work repays.
std::shared_ptr<Launcher> make_launcher(Launch launch, MachineCode code, Allocator& scratch_memory);

/// Device::take_fault.
int32_t take_launched_fault();

}  // namespace braze::detail::cpu
