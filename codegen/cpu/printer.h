#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/target.h"
#include "codegen/schedule/kernel.h"

namespace braze::detail::cpu {

/// A kernel's function. It runs the outer points from `box[2a]` up to `box[2a + 1]` along each outer axis
/// a, and returns the lowest code of the faults that it raised, or 0. `buffers` and `scalars` are those of
/// Launcher::launch.
using Entry = int32_t (*)(void* const* buffers, const uint64_t* scalars, const int64_t* parameters,
                          void* scratch, const int64_t* box);

/// How an outer axis may be cut into boxes. Results do not depend on the cuts.
struct Cut {
  int64_t size;
  int64_t grain;    ///< Boxes start at multiples of this.
  int64_t longest;  ///< No box is longer. A multiple of `grain`, or at least `size`.
};

/// A kernel as an LLVM module, and how to call it for the sizes that it was printed from.
struct Program {
  std::string source;
  std::string entry;                ///< The name of the Entry function.
  std::vector<int64_t> parameters;  ///< Sizes, strides and offsets.
  std::vector<Cut> cuts;
  int64_t scratch_bytes = 0;   ///< For each thread, aligned to 64.
  bool streams = false;        ///< Whether it may store past the caches, and needs a fence afterwards.
  bool splits_freely = false;  ///< Whether many small boxes are as quick as a few large ones.
  double cycles = 0;           ///< A rough cost of the whole kernel.
};

/// The graph's names appear only in comments that fill a line.
Program print(const Kernel& kernel, const Target& target);

/// The same at a fraction of the cost, since each floating op is one line, but the source does not compile.
/// It is for finding the code: kernels whose outlines are equal but for comments can run the same.
Program print_outline(const Kernel& kernel, Target target);

}  // namespace braze::detail::cpu
