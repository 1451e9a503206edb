#include "runtime/compile/pipeline.h"
#include "tools/cli/graph_file.h"
#include "tools/cli/job.h"

namespace braze::detail::cli {
namespace {

void write_derivative(const Settings& settings, decltype(backward_graph)& differentiate) {
  const Job job(settings, Need::types);
  const auto derivative =
      differentiate(*job.graph, job.arguments.data, job.wrt(), job.of(), settings.options);
  write_graph(settings.output, *derivative, job.file);
}

}  // namespace

void grad(const Settings& settings) { write_derivative(settings, backward_graph); }
void jvp(const Settings& settings) { write_derivative(settings, tangent_graph); }

}  // namespace braze::detail::cli
