// Making and comparing tensors.

#include <braze/testing.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/access.h"
#include "ir/base/philox.h"

namespace braze::testing {
namespace {

using detail::HostTensor, detail::is_floating, detail::philox_bits, detail::Scalar, detail::api::Access;

constexpr double infinity = std::numeric_limits<double>::infinity();

double default_tolerance(DType dtype) {
  return dtype == DType::f64 ? 1e-9 : dtype == DType::f32 ? 1e-4 : dtype == DType::f16 ? 5e-3 : 4e-2;
}

double error_between(Scalar got, Scalar want, double floor) {
  if (!want.is_floating()) return got.identical(want) ? 0 : infinity;
  const double a = got.to_double(), b = want.to_double();
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) / (std::abs(b) + floor) : infinity;
}

}  // namespace

Tensor random_tensor(const Shape& sizes, DType dtype, uint64_t seed, double low, double high) {
  HostTensor host(dtype, sizes);
  for (int64_t i = 0; i < detail::numel(sizes); ++i) {
    const auto bits = static_cast<uint64_t>(philox_bits(static_cast<int64_t>(seed), i));
    const double value = low + (high - low) * std::ldexp(static_cast<double>(bits >> 11), -53);
    host.set(i, is_floating(dtype) ? value : std::floor(value));
  }
  return Access::outer(detail::Tensor::from_host(host));
}

Tensor random_input(const std::string& name, const Shape& sizes, DType dtype, uint64_t seed, bool positive) {
  auto key = static_cast<int64_t>(seed);
  for (const unsigned char letter : name) key = philox_bits(key, letter);
  HostTensor tensor(dtype, sizes);
  for (int64_t i = 0, count = tensor.type().numel(); i < count; ++i) {
    const auto bits = static_cast<uint64_t>(philox_bits(key, i));
    const double unit = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    if (is_floating(dtype))
      tensor.set(i, positive ? unit : 2 * unit - 1);
    else
      tensor.set(i, dtype == DType::boolean ? Scalar(unit < 0.5) : Scalar(1 + static_cast<int>(9 * unit)));
  }
  return Access::outer(detail::Tensor::from_host(tensor));
}

Comparison compare(const Tensor& got_tensor, const Tensor& want_tensor, const Tolerance& tolerance) {
  const HostTensor got = Access::inner(got_tensor).to_host(), want = Access::inner(want_tensor).to_host();
  if (got.type() != want.type())
    return {infinity, fmt::format("it is {}, not {}", to_string(got.type()), to_string(want.type()))};
  const int64_t count = want.type().numel();
  const double allowed = tolerance.relative.value_or(default_tolerance(want.dtype()));
  double floor = 1;
  for (int64_t i = 0; tolerance.scaled && i < count; ++i)
    if (const double size = std::abs(want.get(i).to_double()); size < infinity) floor = std::max(floor, size);

  Comparison result;
  int64_t wrong = 0, worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double error = error_between(got.get(i), want.get(i), floor);
    wrong += error > allowed;
    if (error > result.largest_error) worst = i;
    result.largest_error = std::max(result.largest_error, error);
  }
  if (wrong == 0) return result;
  Shape index;
  for (int64_t d = 0; d < want.type().rank(); ++d)
    index.push_back(worst / want.type().strides[d] % want.sizes()[d]);
  result.complaint = fmt::format(
      "{} of {} element{} are wrong{}; the worst, at {}, is {}, not {}", wrong, count, count == 1 ? "" : "s",
      is_floating(want.dtype()) ? fmt::format(" at tolerance {}", allowed) : "", detail::to_string(index),
      to_string(got.get(worst)), to_string(want.get(worst)));
  return result;
}

}  // namespace braze::testing
