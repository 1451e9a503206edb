// The commands that take no graph.

#include <braze/runtime.h>

#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace braze::cli {

void info(const Settings&) {
  for (const auto& [title, kind] : {std::pair("CPU", DeviceKind::cpu), std::pair("CUDA", DeviceKind::cuda)}) {
    fmt::print("{}\n", title);
    for (const Component& component : components(kind))
      fmt::print("  {:16} {:8} {}\n", component.name, component.found ? "found" : "missing",
                 component.detail);
  }
}

void cache(const Settings& settings) {
  const DiskCacheSummary before = disk_cache_summary();
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  if (!before.folder.empty()) fmt::print("{}\n", before.folder);
  if (!before.problem.empty()) {
    fmt::print("not in use: {}\n", before.problem);
  } else if (!settings.clear) {
    fmt::print("{}, {:.1f} of at most {:.0f} MiB\n", counted(before.entries, "kernel"),
               mebibytes(before.bytes), mebibytes(cache_limits().disk_bytes));
  } else if (const int64_t left = clear_disk_cache().entries; left > 0) {
    throw error_in({}, "{} could not be removed, or have just been added", counted(left, "kernel"));
  } else {
    fmt::print("removed {}\n", counted(before.entries, "kernel"));
  }
}

}  // namespace braze::cli
