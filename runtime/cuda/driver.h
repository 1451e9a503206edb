#pragma once

#include <string>

#include "runtime/cpu/shared_library.h"
#include "runtime/cuda/abi.h"

namespace braze::detail::cuda {

/// libcuda, opened and initialised.
class Driver {
 public:
  /// Throws an Error that says what is missing if there is no driver, or it has no GPU.
  static const Driver& get();
  /// Never throws. Unless problem() is empty, only path() and version() may be used.
  static const Driver& probe();

  /// Why no GPU can be used, and what to do; empty if one can.
  const std::string& problem() const { return problem_; }
  /// Empty if no driver was found.
  const std::string& path() const { return library_.path(); }
  /// The newest CUDA that the driver supports, as `13.0`.
  std::string version() const;
  int major_version() const { return version_ / 1000; }
  int device_count() const { return device_count_; }
  /// The driver's handle of a GPU. Throws an Error if there is no such GPU.
  int device(int ordinal) const;
  /// 90 for a GPU of compute capability 9.0.
  int capability(int ordinal) const;

  /// `CUDA_ERROR_OUT_OF_MEMORY (out of memory)`.
  std::string describe(Status status) const;
  /// Throws an Error that names `call` unless it succeeded.
  void check(Status status, const char* call) const;

  BRAZE_DRIVER_FUNCTIONS(BRAZE_DECLARE_FUNCTION)
  BRAZE_OLDER_DRIVER_FUNCTIONS(BRAZE_DECLARE_FUNCTION)

 private:
  Driver();
  void initialise();

  SharedLibrary library_;
  std::string problem_;
  int version_ = 0, device_count_ = 0;
};

/// Makes a context current on this thread, and puts back the caller's.
class ContextScope {
 public:
  ContextScope(const Driver& driver, Context context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// While any stream is captured, CUDA refuses calls that allocate, free or wait, on any thread, since a
/// replay would not repeat them. braze keeps what a graph needs for as long as it lives, so for this scope it
/// lifts the ban.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

  const Driver& driver_;
  CaptureMode mode_ = CaptureMode::relaxed;
};

}  // namespace braze::detail::cuda
