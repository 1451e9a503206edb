#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/testing/checks.h"

namespace braze::detail {
namespace {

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

Comparison compare(const HostTensor& got, const HostTensor& want, const Tolerance& tolerance) {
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
  result.complaint = fmt::format("{} of {} element{} are wrong{}; the worst, at {}, is {}, not {}", wrong,
                                 count, count == 1 ? "" : "s",
                                 is_floating(want.dtype()) ? fmt::format(" at tolerance {}", allowed) : "",
                                 to_string(index), to_string(got.get(worst)), to_string(want.get(worst)));
  return result;
}

}  // namespace braze::detail
