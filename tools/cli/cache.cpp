#include <fmt/core.h>

#include "ir/base/error.h"
#include "runtime/cache/caches.h"
#include "runtime/cache/disk_cache.h"
#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {

void cache(const Settings& settings) {
  const disk_cache::Summary before = disk_cache::summarise();
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  if (!before.folder.empty()) fmt::print("{}\n", before.folder);
  if (!before.problem.empty()) {
    fmt::print("not in use: {}\n", before.problem);
  } else if (!settings.clear) {
    fmt::print("{}, {:.1f} of at most {:.0f} MiB\n", counted(before.entries, "kernel"),
               mebibytes(before.bytes), mebibytes(cache_limits().disk_bytes));
  } else if (const int64_t left = disk_cache::clear().entries; left > 0) {
    fail("{} could not be removed, or have just been added", counted(left, "kernel"));
  } else {
    fmt::print("removed {}\n", counted(before.entries, "kernel"));
  }
}

}  // namespace braze::detail::cli
