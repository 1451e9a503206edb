// The commands that show how a call would run.

#include <algorithm>

#include "tools/cli/job.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

Explanation plan(const Settings& settings, bool for_gpu) {
  Job job(settings);
  // Control flow may depend on the data, and then even planning runs the graph.
  const auto has_blocks = [](const std::string& op) { return op == "prim::If" || op == "prim::Loop"; };
  const bool may_run = std::ranges::any_of(job.source.graph.ops(), has_blocks);
  BoundCall call(job.method, job.arguments(may_run ? Need::values : Need::layouts));
  if (settings.grad) call.differentiate(job.wrt(call));
  const Progress progress("planning");
  return call.explain(for_gpu ? DeviceKind::cuda : DeviceKind::cpu);
}

std::string annotated_ptx(const GeneratedKernel& kernel, size_t number, const Settings& settings) {
  const std::string& arch = settings.arch;
  const CudaCode code = compile_cuda(kernel, arch);
  if (!settings.cubins.empty()) write_file(fmt::format("{}/{}.cubin", settings.cubins, number), code.cubin);
  std::string notes = code.log.empty() ? fmt::format("NVRTC for {}: no warnings\n", arch)
                                       : fmt::format("NVRTC for {}:\n{}\n", arch, code.log);
  if (!code.cubin.empty())
    notes += fmt::format("ptxas: {} registers, {} bytes spilled\n", code.registers, code.spill_bytes);
  notes += fmt::format("launch: {} blocks of {} threads", kernel.blocks, kernel.threads_per_block);
  return prefixed("// ", notes) + code.ptx;
}

}  // namespace

void fuse(const Settings& settings) {
  fmt::print("{}", plan(settings, settings.device != "cpu").fused_graph());
}

void explain(const Settings& settings) {
  const Explanation explanation = plan(settings, settings.device != "cpu");
  fmt::print("{}", settings.dot ? explanation.dot() : explanation.text());
}

void emit(const Settings& settings) {
  if (!settings.cubins.empty() && (settings.target != "ptx" || !settings.arch.starts_with("sm_")))
    throw UsageError("--cubins needs --target ptx, and a real architecture such as sm_90");
  const bool for_gpu = settings.target != "llvm";
  const char* const comment = for_gpu ? "//" : ";";
  const std::vector<GeneratedKernel> kernels = plan(settings, for_gpu).kernels();
  std::string text;
  for (size_t i = 0; i < kernels.size(); ++i)
    text +=
        fmt::format("{}{} Kernel {}: {}, {} schedule\n{}", i > 0 ? "\n" : "", comment, i, kernels[i].name,
                    kernels[i].schedule,
                    settings.target == "ptx" ? annotated_ptx(kernels[i], i, settings) : kernels[i].source);
  fmt::print("{}", text.empty() ? fmt::format("{} This graph needs no generated kernel.\n", comment) : text);
}

}  // namespace braze::cli
