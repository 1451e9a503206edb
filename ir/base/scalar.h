#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "ir/base/dtype.h"

namespace braze::detail {

/// A Python number: a bool, a 64-bit integer or a double. It holds any element of any dtype exactly.
class Scalar {
 public:
  Scalar() = default;
  Scalar(bool value) : dtype_(DType::boolean), bits_(value) {}
  template <std::integral T>
  Scalar(T value) : bits_(static_cast<int64_t>(value)) {}
  Scalar(double value);
  Scalar(const char*) = delete;

  /// One of boolean, i64 and f64.
  DType dtype() const { return dtype_; }
  bool is_floating() const { return dtype_ == DType::f64; }

  double to_double() const;
  int64_t to_int() const;
  bool to_bool() const;

  /// The value that an element of `dtype` takes when this is cast to it, which defines the cast for every
  /// back end. Integers wrap. Floats truncate; as on x86, NaN and values out of range give the lowest i64
  /// (for i64 and u8) or i32 (for the rest), which then wraps. Halves round through float, as in PyTorch.
  Scalar to(DType dtype) const;

  /// The payload: the integer, or the double's bit pattern.
  int64_t bits() const { return bits_; }
  /// Same kind and same bits: 0.0 and -0.0 differ, and a NaN is itself.
  bool identical(const Scalar& other) const { return dtype_ == other.dtype_ && bits_ == other.bits_; }

  /// Reads or writes one element of `dtype` at `address`, which need not be aligned.
  static Scalar load(DType dtype, const void* address);
  void store(DType dtype, void* address) const;

 private:
  DType dtype_ = DType::i64;
  int64_t bits_ = 0;
};

/// The shortest text that reads back as the same number, for messages.
std::string to_string(const Scalar& value);

/// The least and greatest values of a dtype; infinite for the floating ones.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

}  // namespace braze::detail
