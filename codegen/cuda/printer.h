#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail::cuda {

/// One parameter of a printed kernel. Each takes the first bytes of a little-endian 64-bit word.
struct Argument {
  enum Kind : uint8_t {
    buffer,      ///< The address of element 0 of buffer number `value`, plus `displacement`.
    scalar,      ///< Scalar argument number `value`.
    fault_flag,  ///< The address of an int32 that is 0 until a kernel writes a fault's code to it.
    number,      ///< `value` itself: a size, a stride or an offset, or something derived from them.
  };
  Kind kind;
  int64_t value = 0;
  int64_t displacement = 0;  ///< In bytes.
};

/// A launch takes 4 KB of parameters. A kernel that needs more has its last numbers in its source.
inline constexpr size_t most_arguments = 512;

/// A kernel's source, and how to launch it at the sizes that it was scheduled for.
struct Program {
  std::string name;  ///< Of the entry point.
  std::string source;
  std::array<uint32_t, 2> grid{};  ///< Blocks along x and y.
  uint32_t block = 0;              ///< Threads, all along x.
  std::vector<Argument> arguments;
};

/// Prints `kernel` as CUDA C that needs no header. It must be compiled with `--fmad=false`.
Program print(const Kernel& kernel);

}  // namespace braze::detail::cuda
