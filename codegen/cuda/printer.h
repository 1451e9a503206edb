#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "codegen/cuda/teams.h"
#include "codegen/schedule/interior.h"
#include "codegen/schedule/key.h"

namespace braze::detail::cuda {

/// A launch takes 4 KB of arguments. A kernel that needs more has its last numbers in its source.
inline constexpr size_t most_arguments = 512;

/// What a GPU kernel's source depends on beside its structure; see codegen/schedule/key.h.
struct Choices {
  /// One for each loop over lanes: a tiled kernel has three, a stencil two, and any other one.
  std::vector<LanePlan> plans;
  Teams teams;  ///< For a reduction or a scan.
  SteadyMasks interior;
  bool is_narrow = false;  ///< Positions fit in 32 bits.
  /// The kernel with its numbers, if they might not all fit among the arguments.
  std::optional<Kernel> numbers;

  bool operator==(const Choices&) const = default;
};

using Key = KernelKey<Choices>;

/// CUDA C for all kernels of one key. It needs no header, and must be compiled with `--fmad=false`.
struct Source {
  std::string text;
  std::string entry;
  ParameterTable parameters;
  Formula blocks;
  int threads = 0;
};

/// How to call a source for one kernel. Its arguments are the buffers, the scalars, the fault flag if it
/// takes one, and the parameters. Each takes the first bytes of a little-endian 64-bit word.
struct Launch {
  std::array<uint32_t, 2> grid{};  ///< Blocks along x and y.
  uint32_t block = 0;              ///< Threads, all along x.
  /// For each buffer, the bytes from its element 0 to the address that the kernel takes.
  std::vector<int64_t> displacements;
  size_t scalars = 0;
  /// The address of an int32 that is 0 until a kernel writes a fault's code to it.
  bool takes_fault_flag = false;
  std::vector<int64_t> parameters;
};

Key key_of(Kernel kernel);
Source print(const Key& key);
/// `source` is that of the kernel's key. Throws an Error if the kernel is too large to launch.
Launch launch_of(const Source& source, const Kernel& kernel);

}  // namespace braze::detail::cuda
