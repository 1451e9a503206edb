#include "runtime/compile/write_out.h"
#include "tools/cli/graph_file.h"
#include "tools/cli/job.h"

namespace braze::detail::cli {
namespace {

void write_derivative(const Settings& settings, Mode mode) {
  const Job job(settings, Need::types);
  const auto derivative =
      derivative_graph(*job.graph, job.arguments.data, {job.wrt(), job.of(), mode}, settings.options);
  write_graph(settings.output, *derivative, job.file);
}

}  // namespace

void grad(const Settings& settings) { write_derivative(settings, Mode::reverse); }
void jvp(const Settings& settings) { write_derivative(settings, Mode::forward); }

}  // namespace braze::detail::cli
