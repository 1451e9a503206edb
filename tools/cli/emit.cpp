#include <set>

#include "formats/files.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"
#include "tools/cli/job.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

std::string annotated_ptx(const Kernel& kernel, size_t number, const Settings& settings) {
  const std::string& arch = settings.arch;
  const cuda::LaunchSize launch = cuda::launch_size(kernel);
  const cuda::Compiled compiled = cuda::compile_for(cuda::source(kernel), arch);
  if (!settings.cubins.empty())
    write_file(fmt::format("{}/{}.cubin", settings.cubins, number), compiled.cubin);
  std::string notes = compiled.log.empty() ? fmt::format("NVRTC for {}: no warnings\n", arch)
                                           : fmt::format("NVRTC for {}:\n{}\n", arch, compiled.log);
  if (!compiled.cubin.empty())
    notes += fmt::format("ptxas: {} registers, {} bytes spilled\n", compiled.registers, compiled.spill_bytes);
  notes += fmt::format("launch: {} blocks of {} threads", launch.blocks, launch.threads);
  return prefixed("// ", notes) + compiled.ptx.c_str();
}

}  // namespace

void emit(const Settings& settings) {
  if (!settings.cubins.empty() && (settings.target != "ptx" || !settings.arch.starts_with("sm_")))
    throw UsageError("--cubins needs --target ptx, and a real architecture such as sm_90");
  const bool for_gpu = settings.target != "llvm";
  const char* const comment = for_gpu ? "//" : ";";
  std::set<std::string> sources;
  std::string text;
  for (const Explanation& piece : Job(settings, Need::layouts).plan(for_gpu)) {
    for (const StepSummary& step : piece.steps) {
      for (const Kernel& kernel : step.kernels) {
        const std::string source = for_gpu ? cuda::source(kernel) : cpu::source(kernel);
        if (!sources.insert(source).second) continue;
        text += fmt::format("{}{} Kernel {}: {}, {} schedule\n", text.empty() ? "" : "\n", comment,
                            sources.size() - 1, kernel.name, name_of(kernel.schedule));
        text += settings.target == "ptx" ? annotated_ptx(kernel, sources.size() - 1, settings) : source;
      }
    }
  }
  fmt::print("{}", text.empty() ? fmt::format("{} This graph needs no generated kernel.\n", comment) : text);
}

}  // namespace braze::detail::cli
