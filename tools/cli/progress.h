#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace braze::cli {

/// While it lives, says on standard error what is being done, if that is a terminal and the work is slow.
/// The line is gone afterwards.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Without this, the line shows the time so far.
  void set_fraction(double fraction) { fraction_ = fraction; }

 private:
  void show();

  std::string activity_;
  std::atomic<double> fraction_ = -1;
  std::mutex mutex_;
  std::condition_variable ending_;
  bool ended_ = false;
  std::thread thread_;
};

}  // namespace braze::cli
