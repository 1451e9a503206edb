#include "api/explanation.h"

#include <braze/explanation.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "ir/text/printer.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cuda/cuda.h"

namespace braze {
namespace detail {
namespace {

std::string listed(const std::vector<std::string>& words) {
  return words.empty() ? "none" : fmt::format("{}", fmt::join(words, ", "));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string at(const Location& location) {
  const std::string text = location.source ? " at " + api::place_of(location) : "";
  return location.origin ? fmt::format("{} ({})", text, *location.origin) : text;
}

std::string step_text(const StepSummary& step, size_t number) {
  std::string text =
      fmt::format("step {}: {}\n", number,
                  step.is_library_call ? "library call" : counted(step.kernels.size(), "kernel"));
  for (const Kernel& kernel : step.kernels) {
    const Shape outer(kernel.sizes.begin(), kernel.sizes.begin() + kernel.outer);
    const Shape inner(kernel.sizes.begin() + kernel.outer, kernel.sizes.end());
    text += fmt::format("  kernel  {}: {} schedule over {}{}\n", kernel.name, name_of(kernel.schedule),
                        to_string(outer), inner.empty() ? "" : ", reducing " + to_string(inner));
  }
  return text + fmt::format("  ops     {}\n  reads   {}\n  writes  {}\n  bytes   {} against {} unfused\n",
                            listed(step.ops), listed(step.reads), listed(step.writes), byte_size(step.bytes),
                            byte_size(step.unfused_bytes));
}

std::string piece_text(const Explanation& piece) {
  std::string text;
  size_t kernels = 0, calls = 0;
  int64_t bytes = 0, unfused_bytes = 0;
  for (size_t i = 0; i < piece.steps.size(); ++i) {
    const StepSummary& step = piece.steps[i];
    text += step_text(step, i);
    kernels += step.kernels.size();
    calls += step.is_library_call;
    bytes += step.bytes;
    unfused_bytes += step.unfused_bytes;
  }
  if (!piece.boundaries.empty()) text += "fusion stopped at:\n";
  for (const BoundarySummary& boundary : piece.boundaries)
    text += fmt::format("  {} : {}{}\n    {}\n", boundary.value, to_string(boundary.type),
                        at(boundary.location), boundary.reason);
  return text + fmt::format("total: {} and {} move {} against {} unfused, with {} of scratch memory\n",
                            counted(kernels, "kernel"), counted(calls, "library call"), byte_size(bytes),
                            byte_size(unfused_bytes), byte_size(piece.scratch_bytes));
}

std::string saved_text(const api::ExplanationState& call) {
  try {
    const ForkDelay delay;
    const std::vector<Saved> all = saved_for_backward(*call.graph, call.arguments, call.wrt, call.options);
    std::string text = fmt::format("saved for a separate backward call:{}\n", all.empty() ? " nothing" : "");
    for (const Saved& saved : all) {
      const bool is_tensor = saved.type.is_tensor();
      text += fmt::format("  {} : {}, {}\n", saved.name.empty() ? "a value" : "%" + saved.name,
                          is_tensor ? to_string(saved.type.tensor) : to_string(saved.type),
                          saved.input >= 0 ? "an input"
                                           : (is_tensor ? byte_size(saved.type.tensor.bytes()) : "a number") +
                                                 at(saved.location));
    }
    return text;
  } catch (const Error& error) {
    return fmt::format("there is no separate backward call: {}\n", error.message());
  }
}

const api::ExplanationState& explained(const std::shared_ptr<const api::ExplanationState>& state) {
  if (!state) fail("this Explanation was moved from");
  return *state;
}

}  // namespace

std::string byte_size(int64_t bytes) {
  std::string text = fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"})
    if (std::abs(size /= 1024) >= 1) text = fmt::format("{:.1f} {}", size, unit);
  return text;
}

}  // namespace detail

std::string Explanation::text() const {
  const std::vector<detail::Explanation>& pieces = detail::explained(state_).pieces;
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces.size() > 1)
      text += fmt::format("{}piece {} of {}; control flow runs between the pieces\n", i > 0 ? "\n" : "",
                          i + 1, pieces.size());
    text += detail::piece_text(pieces[i]);
  }
  return state_->wrt.empty() ? text : text + detail::saved_text(*state_);
}

std::string Explanation::fused_graph() const {
  using detail::byte_size;
  const std::vector<detail::Explanation>& pieces = detail::explained(state_).pieces;
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces.size() > 1)
      text += fmt::format("# Piece {} of {}: control flow runs between the pieces.\n", i + 1, pieces.size());
    text += to_string(*pieces[i].grouped) + "\n";
    int group = 0;
    for (const detail::StepSummary& step : pieces[i].steps)
      if (!step.is_library_call)
        text += fmt::format("# FusionGroup_{}: {}\n#   moves {} against {} unfused, which saves {}\n",
                            group++, detail::listed(step.ops), byte_size(step.bytes),
                            byte_size(step.unfused_bytes), byte_size(step.unfused_bytes - step.bytes));
  }
  return text;
}

std::string Explanation::dot() const { return to_dot(detail::explained(state_).pieces); }

std::vector<GeneratedKernel> Explanation::kernels() const {
  const detail::ForkDelay delay;
  std::set<std::string> sources;
  std::vector<GeneratedKernel> kernels;
  for (const detail::Explanation& piece : detail::explained(state_).pieces)
    for (const detail::StepSummary& step : piece.steps)
      for (const detail::Kernel& kernel : step.kernels) {
        GeneratedKernel made{kernel.name, std::string(name_of(kernel.schedule))};
        if (state_->kind == DeviceKind::cpu) {
          made.source = detail::cpu::source(kernel);
        } else {
          const auto [blocks, threads] = detail::cuda::launch_size(kernel);
          made = {made.name, made.schedule, detail::cuda::source(kernel), blocks, threads};
        }
        if (sources.insert(made.source).second) kernels.push_back(std::move(made));
      }
  return kernels;
}

CudaCode compile_cuda(const GeneratedKernel& kernel, const std::string& arch) {
  if (kernel.threads_per_block == 0) detail::fail("{} was generated for the CPU, not for a GPU", kernel.name);
  return detail::cuda::compile_for(kernel.source, arch);
}

}  // namespace braze
