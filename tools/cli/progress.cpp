#include "tools/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace braze::cli {

Progress::Progress(const std::string& activity) {
  if (isatty(STDERR_FILENO))
    showing_ = std::async(std::launch::async, &Progress::show, this, activity, end_.get_future());
}

void Progress::show(const std::string& activity, const std::future<void>& end) const {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  size_t width = 0;
  for (auto pause = 500ms; end.wait_for(pause) == std::future_status::timeout; pause = 100ms) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const double fraction = fraction_;
    const std::string line = fraction < 0 ? fmt::format("{}: {:.1f} s", activity, elapsed.count())
                                          : fmt::format("{}: {:.0f}%", activity, 100 * fraction);
    width = std::max(width, line.size());
    std::fputs(fmt::format("\r{:{}}", line, width).c_str(), stderr);
  }
  if (width > 0) std::fputs(fmt::format("\r{:{}}\r", "", width).c_str(), stderr);
}

}  // namespace braze::cli
