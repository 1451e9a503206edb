#include "runtime/compile/write_out.h"
#include "tools/cli/graph_file.h"
#include "tools/cli/job.h"

namespace braze::detail::cli {

void trace(const Settings& settings) {
  const Job job(settings, Need::types);
  const auto traced = lower_through(Stage::specialise, *job.graph, job.arguments.data, settings.options);
  write_graph(settings.output, *traced, job.file);
}

}  // namespace braze::detail::cli
