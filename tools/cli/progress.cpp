#include "tools/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace braze::cli {

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  if (isatty(STDERR_FILENO)) thread_ = std::thread([this] { show(); });
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  ending_.notify_one();
  thread_.join();
}

void Progress::show() {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  size_t width = 0;
  for (auto pause = 500ms; !ending_.wait_for(lock, pause, [&] { return ended_; }); pause = 100ms) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const double fraction = fraction_;
    const std::string line = fraction < 0 ? fmt::format("{}: {:.1f} s", activity_, elapsed.count())
                                          : fmt::format("{}: {:.0f}%", activity_, 100 * fraction);
    width = std::max(width, line.size());
    std::fputs(fmt::format("\r{:{}}", line, width).c_str(), stderr);
  }
  if (width > 0) std::fputs(fmt::format("\r{:{}}\r", "", width).c_str(), stderr);
}

}  // namespace braze::cli
