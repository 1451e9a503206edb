#include "tools/cli/dot.h"
#include "tools/cli/job.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
namespace {

std::string place(const Location& at) {
  const std::string text = at.source ? fmt::format(" at {}:{}:{}", at.source->name, at.line, at.column) : "";
  return at.origin ? fmt::format("{} ({})", text, *at.origin) : text;
}

void print_step(const StepSummary& step, size_t number) {
  fmt::print("step {}: {}\n", number,
             step.is_library_call ? "library call" : counted(step.kernels.size(), "kernel"));
  for (const Kernel& kernel : step.kernels) {
    const Shape outer(kernel.sizes.begin(), kernel.sizes.begin() + kernel.outer);
    const Shape inner(kernel.sizes.begin() + kernel.outer, kernel.sizes.end());
    fmt::print("  kernel  {}: {} schedule over {}{}\n", kernel.name, name_of(kernel.schedule),
               to_string(outer), inner.empty() ? "" : ", reducing " + to_string(inner));
  }
  fmt::print("  ops     {}\n  reads   {}\n  writes  {}\n", joined(step.ops), joined(step.reads),
             joined(step.writes));
  fmt::print("  bytes   {} against {} unfused\n", byte_size(step.bytes), byte_size(step.unfused_bytes));
}

void print_piece(const Explanation& piece) {
  int64_t kernels = 0, calls = 0, bytes = 0, unfused_bytes = 0;
  for (size_t i = 0; i < piece.steps.size(); ++i) {
    const StepSummary& step = piece.steps[i];
    print_step(step, i);
    kernels += static_cast<int64_t>(step.kernels.size());
    calls += step.is_library_call;
    bytes += step.bytes;
    unfused_bytes += step.unfused_bytes;
  }
  if (!piece.boundaries.empty()) fmt::print("fusion stopped at:\n");
  for (const BoundarySummary& boundary : piece.boundaries)
    fmt::print("  {} : {}{}\n    {}\n", boundary.value, to_string(boundary.type), place(boundary.location),
               boundary.reason);
  fmt::print("total: {} and {} move {} against {} unfused, with {} of scratch memory\n",
             counted(kernels, "kernel"), counted(calls, "library call"), byte_size(bytes),
             byte_size(unfused_bytes), byte_size(piece.scratch_bytes));
}

void print_saved(const Job& job) {
  try {
    const auto all = saved_for_backward(*job.graph, job.arguments.data, job.wrt(), job.settings.options);
    fmt::print("saved for a separate backward call:{}\n", all.empty() ? " nothing" : "");
    for (const Saved& saved : all) {
      const bool is_tensor = saved.type.is_tensor();
      fmt::print("  {} : {}, {}\n", saved.name.empty() ? "a value" : "%" + saved.name,
                 is_tensor ? to_string(saved.type.tensor) : to_string(saved.type),
                 saved.input >= 0 ? "an input"
                                  : (is_tensor ? byte_size(saved.type.tensor.bytes()) : "a number") +
                                        place(saved.location));
    }
  } catch (const Error& error) {
    fmt::print("there is no separate backward call: {}\n", error.message());
  }
}

}  // namespace

void explain(const Settings& settings) {
  const Job job(settings, Need::layouts);
  const std::vector<Explanation> pieces = job.plan(settings.device != "cpu");
  if (settings.dot) return fmt::print("{}", to_dot(pieces));
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces.size() > 1)
      fmt::print("{}piece {} of {}; control flow runs between the pieces\n", i > 0 ? "\n" : "", i + 1,
                 pieces.size());
    print_piece(pieces[i]);
  }
  if (settings.grad) print_saved(job);
}

}  // namespace braze::detail::cli
