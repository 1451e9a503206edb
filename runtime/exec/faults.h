#pragma once

#include <cstdint>
#include <string>

#include "ir/base/error.h"
#include "runtime/exec/device.h"

namespace braze::detail {

/// The code, never 0, under which kernels raise this fault. One place and message has one code.
int32_t fault_code(const std::string& message, const Location& location);

/// Throws the located Error of a fault that a finished kernel of `device` raised, if any did.
void throw_pending_fault(Device& device);

}  // namespace braze::detail
