#pragma once

#include <mutex>
#include <shared_mutex>

// The child of a fork has only the thread that forked. A lock that another thread held would stay held there,
// and what it guards would be half changed. So fork() waits until no other thread holds a Mutex, a
// SharedMutex or a ForkDelay, and a thread that holds none waits for the fork before it takes one. Every lock
// in braze is one of these. Never hold one while the caller's code runs, since that may be waiting for the
// fork.

namespace braze::detail {

/// While it lives, a fork on another thread waits. It is for code that takes locks which are not braze's:
/// those of a library, and the one that C++ holds while it initialises a function's static variable.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  static void begin();
  static void end();
  /// Says that the calling thread works, until it ends, for one that delays forks and waits for it.
  static void inherit();
  /// Makes fork() wait before it takes the locks of the libraries that have been initialised so far.
  static void precede_libraries();
};

/// A mutex of the standard library that also delays forks.
template <class Standard>
class ForkSafeMutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }
  void lock_shared() {
    ForkDelay::begin();
    mutex_.lock_shared();
  }
  void unlock_shared() {
    mutex_.unlock_shared();
    ForkDelay::end();
  }

 private:
  Standard mutex_;
};

using Mutex = ForkSafeMutex<std::mutex>;
using SharedMutex = ForkSafeMutex<std::shared_mutex>;

}  // namespace braze::detail
