#include "runtime/cpu/jit.h"

#include <atomic>
#include <cstdlib>
#include <utility>

#include "ir/base/error.h"
#include "ir/base/locks.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cpu/headroom.h"
#include "runtime/cpu/llvm.h"

namespace braze::detail::cpu {
namespace {

IsaName chosen_isa() {
  const std::vector<IsaName> isas = supported_isas();
  const char* wanted = std::getenv("BRAZE_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return isas.front();
  std::string names;
  for (const IsaName& isa : isas) {
    if (isa.name == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", isa.name);
  }
  fail("BRAZE_CPU_ISA is '{}', but this processor's instruction sets are: {}", wanted, names);
}

std::string without_comments(const std::string& source) {
  std::string code;
  for (size_t start = 0; start < source.size();) {
    const size_t end = source.find('\n', start) + 1, first = source.find_first_not_of(' ', start);
    if (source[first] != ';') code.append(source, first, end - first);
    start = end;
  }
  return code;
}

std::atomic<int64_t> compiled = 0;

MachineCode load(const Program& program, const std::string& outline) {
  // Different kernels may have one name, but all share the JIT's symbols.
  const std::string symbol = fmt::format("{}.{}", program.entry, disk_cache::digest(outline));
  const std::string code = without_comments(program.source);
  const Headroom room(code);
  const std::string object = disk_cache::fetch(llvm::identity() + symbol + code, [&] {
    ++compiled;
    ++cache_counters().compilations;
    return llvm::compile(code, program.entry, symbol);
  });
  const std::shared_ptr<const void> loaded = llvm::load(object, symbol);
  ++cache_counters().kernels;
  return {loaded.get(), [loaded](const void*) { --cache_counters().kernels; }};
}

}  // namespace

std::vector<IsaName> supported_isas() {
  std::vector<IsaName> isas;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd")) {
      isas.push_back({"avx512", Isa::avx512});
    }
    isas.push_back({"avx2", Isa::avx2});
  }
  isas.push_back({"sse2", Isa::sse2});
#elif defined(__aarch64__)
  isas.push_back({"neon", Isa::neon});
#endif
  isas.push_back({"generic", Isa::generic});
  return isas;
}

bool jit_available() { return llvm::major_version() != 0; }

void load_compiler() {
  const ForkDelay delay;
  // The first module also pays for paging in the code generator and building its tables.
  [[maybe_unused]] static const bool done =
      llvm::load(llvm::compile("define i32 @first() { ret i32 0 }\n", "first", "first"), "first") != nullptr;
}

Target host_target() { return host_target(chosen_isa().isa); }

Target host_target(Isa isa) {
  Target target{isa};
  if (jit_available()) target.llvm = llvm::major_version();
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd"))
    target.tuning = __builtin_cpu_supports("avx512f") ? Tuning::zen4 : Tuning::zen3;
#endif
  return target;
}

std::vector<CompiledKernel> jit_compile(std::span<const Kernel* const> kernels, const Target& target) {
  static KernelCache& cache = *new KernelCache;
  std::vector<CompiledKernel> results;
  std::vector<std::string> outlines;
  for (const Kernel* kernel : kernels) {
    results.push_back({print_outline(*kernel, target)});
    outlines.push_back(without_comments(std::exchange(results.back().program.source, {})));
  }
  const std::vector<MachineCode> code = cache.get(outlines, threads(), [&](size_t i) {
    const Program program = print(*kernels[i], target);
    if (program.parameters != results[i].program.parameters)
      bug("{} and its outline take different parameters", program.entry);
    return load(program, outlines[i]);
  });
  for (size_t i = 0; i < results.size(); ++i) results[i].code = code[i];
  return results;
}

int64_t jit_compilations() { return compiled; }

Component isa_component() { return {"CPU vectors", true, std::string(chosen_isa().name)}; }

}  // namespace braze::detail::cpu
