#include "ir/base/scalar.h"

#include <Eigen/Core>
#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

template <class T>
T read(const void* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <class T>
void write(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class Integer>
int64_t truncated(double value) {
  constexpr auto least = std::numeric_limits<Integer>::min();
  const double whole = std::trunc(value);
  const auto bound = -static_cast<double>(least);
  return whole >= -bound && whole < bound ? static_cast<int64_t>(whole) : least;
}

// Hardware conversions between float and double would quieten a signalling NaN.
double widened(float value) {
  if (!std::isnan(value)) return value;
  const uint64_t bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<double>((bits >> 31) << 63 | uint64_t{0x7FF} << 52 | (bits & 0x7FFFFF) << 29);
}

float narrowed(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const auto payload = static_cast<uint32_t>(bits >> 29) & 0x7FFFFF;
  if (!std::isnan(value) || payload == 0) return static_cast<float>(value);
  return std::bit_cast<float>(static_cast<uint32_t>(bits >> 63) << 31 | 0x7F800000 | payload);
}

}  // namespace

Scalar::Scalar(double value) : dtype_(DType::f64), bits_(std::bit_cast<int64_t>(value)) {}

double Scalar::to_double() const {
  return is_floating() ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

int64_t Scalar::to_int() const { return is_floating() ? truncated<int64_t>(to_double()) : bits_; }

bool Scalar::to_bool() const { return is_floating() ? to_double() != 0 : bits_ != 0; }

Scalar Scalar::to(DType dtype) const {
  std::byte element[8];
  store(dtype, element);
  return load(dtype, element);
}

Scalar Scalar::load(DType dtype, const void* address) {
  switch (dtype) {
    case DType::boolean: return read<uint8_t>(address) != 0;
    case DType::u8: return read<uint8_t>(address);
    case DType::i8: return read<int8_t>(address);
    case DType::i16: return read<int16_t>(address);
    case DType::i32: return read<int32_t>(address);
    case DType::i64: return read<int64_t>(address);
    case DType::f16: return widened(static_cast<float>(read<Eigen::half>(address)));
    case DType::bf16: return widened(static_cast<float>(read<Eigen::bfloat16>(address)));
    case DType::f32: return widened(read<float>(address));
    case DType::f64: return read<double>(address);
  }
  bug("unknown dtype");
}

void Scalar::store(DType dtype, void* address) const {
  const auto narrow = [&] { return is_floating() ? truncated<int32_t>(to_double()) : bits_; };
  const auto single = [&] { return is_floating() ? narrowed(to_double()) : static_cast<float>(bits_); };
  switch (dtype) {
    case DType::boolean: return write<uint8_t>(address, to_bool());
    case DType::u8: return write(address, static_cast<uint8_t>(to_int()));
    case DType::i8: return write(address, static_cast<int8_t>(narrow()));
    case DType::i16: return write(address, static_cast<int16_t>(narrow()));
    case DType::i32: return write(address, static_cast<int32_t>(narrow()));
    case DType::i64: return write(address, to_int());
    case DType::f16: return write(address, Eigen::half(single()));
    case DType::bf16: return write(address, Eigen::bfloat16(single()));
    case DType::f32: return write(address, single());
    case DType::f64: return write(address, to_double());
  }
}

std::string to_string(const Scalar& value) {
  if (value.dtype() == DType::boolean) return value.to_bool() ? "True" : "False";
  return value.is_floating() ? fmt::format("{}", value.to_double()) : fmt::format("{}", value.to_int());
}

Scalar highest(DType dtype) {
  if (is_floating(dtype)) return std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return true;
  if (dtype == DType::u8) return 255;
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
}

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return false;
  return dtype == DType::u8 ? 0 : -highest(dtype).to_int() - 1;
}

}  // namespace braze::detail
