#pragma once

#include <atomic>
#include <future>
#include <string>

namespace braze::cli {

/// While it lives, says on standard error what is being done, if that is a terminal and the work is slow.
/// The line is gone afterwards.
class Progress {
 public:
  explicit Progress(const std::string& activity);

  /// Without this, the line shows the time so far.
  void set_fraction(double fraction) { fraction_ = fraction; }

 private:
  void show(const std::string& activity, const std::future<void>& end) const;

  std::atomic<double> fraction_ = -1;
  std::future<void> showing_;  ///< Its destructor waits for the thread.
  std::promise<void> end_;     ///< Its destructor, which runs first, wakes the thread.
};

}  // namespace braze::cli
