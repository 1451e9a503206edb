#pragma once

#include <array>

#include "runtime/cpu/cpu.h"
#include "runtime/cpu/jit.h"
#include "runtime/cpu/launcher.h"
#include "runtime/cpu/llvm.h"
#include "tests/support/catch.h"
#include "tests/support/sketch.h"

namespace braze::detail::cpu::testing {

using namespace braze::detail::sketch;

/// With `split`, the kernel claims to be so costly that even a small one is shared among threads.
inline std::shared_ptr<Launcher> compile_for(const Processor& processor, const Kernel& kernel,
                                             bool split = false) {
  static Allocator scratch;
  auto [launch, code] = jit_compile(std::array{&kernel}, processor).front();
  if (split) launch.cycles = 1e12;
  return make_launcher(std::move(launch), code, scratch);
}

inline std::shared_ptr<Launcher> compile_for(Isa isa, const Kernel& kernel, bool split = false) {
  return compile_for(host_processor(isa), kernel, split);
}

}  // namespace braze::detail::cpu::testing
