#pragma once

#include <memory>
#include <string>

#include "runtime/exec/device.h"

/// libLLVM, through its C API. Any thread may call these.
namespace braze::detail::cpu::llvm {

/// 15 or more; 0 if no usable library was found.
int major_version();
Component component();

/// The library's version, the processor and the options: all that compile() depends on beside its source.
/// This and what follows throw an Error without LLVM.
const std::string& identity();

/// An object file from a module's text, in which the function `entry` is called `symbol`.
std::string compile(const std::string& source, const std::string& entry, const std::string& symbol);

/// Links an object file into the process, until the result is destroyed, which points at its function
/// `symbol`. No other that is loaded may have that symbol.
std::shared_ptr<const void> load(const std::string& object, const std::string& symbol);

}  // namespace braze::detail::cpu::llvm
