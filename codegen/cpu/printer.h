#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/choices.h"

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

/// An LLVM module for all kernels of one key. The graph's names appear only in comments that fill a line.
struct Source {
  /// A Cut for any sizes. Without `longest`, a box may take the whole axis.
  struct Axis {
    int64_t grain = 1;
    Formula longest;
  };

  std::string text;
  std::string entry;  ///< The name of the Entry function.
  ParameterTable parameters;
  std::vector<Axis> axes;  ///< The outer ones.
  Formula scratch_bytes = [](const Kernel&) { return 0; };
  double cycles_per_point = 0;
};

/// How to call a source for one kernel.
struct Launch {
  std::vector<int64_t> parameters;
  std::vector<Cut> cuts;
  int64_t scratch_bytes = 0;   ///< For each thread, aligned to 64.
  bool streams = false;        ///< Whether it may store past the caches, and needs a fence afterwards.
  bool splits_freely = false;  ///< Whether many small boxes are as quick as a few large ones.
  double cycles = 0;           ///< A rough cost of the whole kernel.
};

Source print(const Key& key);
/// `source` is that of the kernel's key.
Launch launch_of(const Source& source, const Kernel& kernel);

}  // namespace braze::detail::cpu
