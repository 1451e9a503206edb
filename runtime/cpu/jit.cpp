#include "runtime/cpu/jit.h"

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

MachineCode load(const Source& source, const std::string& symbol) {
  const Headroom room(source.text);
  const std::string object = disk_cache::fetch(llvm::identity() + symbol + source.text, [&] {
    ++cache_counters().compilations;
    return llvm::compile(source.text, source.entry, symbol);
  });
  const std::shared_ptr<const void> loaded = llvm::load(object, symbol);
  ++cache_counters().kernels;
  return {loaded.get(), [loaded](const void*) { --cache_counters().kernels; }};
}

struct LoadedSource {
  Source source;  ///< Without its text.
  std::shared_ptr<const MachineCode> code;
};

LoadedSource print_and_load(const Key& key) {
  static auto& by_symbol = *new KernelCache<std::string, MachineCode>(/*keeps_idle=*/false);
  Source source = print(key);
  // Different sources may have one name, but all share the JIT's symbols.
  const std::string symbol = fmt::format("{}.{}", source.entry, disk_cache::digest(source.text));
  auto code = by_symbol.get({symbol}, 1, [&](const std::string&) { return load(source, symbol); }).front();
  std::string().swap(source.text);
  return {std::move(source), std::move(code)};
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

Processor host_processor() { return host_processor(chosen_isa().isa); }

Processor host_processor(Isa isa) {
  Processor processor{isa};
  if (jit_available()) processor.llvm = llvm::major_version();
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd"))
    processor.tuning = __builtin_cpu_supports("avx512f") ? Tuning::zen4 : Tuning::zen3;
#endif
  return processor;
}

std::vector<CompiledKernel> jit_compile(std::span<const Kernel* const> kernels, const Processor& processor) {
  static auto& by_key = *new KernelCache<Key, LoadedSource>;
  std::vector<Key> keys;
  for (const Kernel* kernel : kernels) keys.push_back(key_of(without_names(*kernel), processor));
  std::vector<CompiledKernel> results;
  for (const auto& loaded : by_key.get(std::move(keys), threads(), print_and_load))
    results.push_back({launch_of(loaded->source, *kernels[results.size()]), {loaded, loaded->code->get()}});
  return results;
}

Component isa_component() { return {"CPU vectors", true, std::string(chosen_isa().name)}; }

}  // namespace braze::detail::cpu
