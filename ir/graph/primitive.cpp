// The tables of pointwise primitives and reductions, and the host functions that their rows name. Those of
// floats are libm's, because Eigen's vectorised ones are less accurate.

#include "ir/graph/primitive.h"

#include <cmath>
#include <functional>

#include "ir/base/error.h"
#include "ir/base/philox.h"

namespace braze::detail {
namespace {

int64_t wrapping_neg(int64_t a, int64_t) { return static_cast<int64_t>(0 - static_cast<uint64_t>(a)); }
int64_t wrapping_abs(int64_t a, int64_t) { return a < 0 ? wrapping_neg(a, 0) : a; }
int64_t divided(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? wrapping_neg(a, 0) : a / b; }
int64_t leftover(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
int64_t unchanged(int64_t a, int64_t) { return a; }

template <class T>
T rectified(T x) {
  return x < 0 ? 0 : x;
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  uint64_t power = 1;
  for (uint64_t square = base; exponent != 0; exponent /= 2, square *= square)
    if (exponent % 2 != 0) power *= square;
  return static_cast<int64_t>(power);
}

/// For operators whose one formula serves both doubles and integers.
template <class Formula>
constexpr Meaning on_numbers(Formula formula) {
  return {nullptr, formula, formula};
}

template <class Operator>
constexpr Meaning wrapping(Operator) {
  return {nullptr, [](double a, double b) { return Operator{}(a, b); },
          [](int64_t a, int64_t b) { return static_cast<int64_t>(Operator{}(static_cast<uint64_t>(a), b)); }};
}

template <class Compare>
constexpr Meaning comparison(Compare) {
  return on_numbers([](auto a, auto b) -> decltype(a) { return Compare{}(a, b); });
}

using enum Promotion;

constexpr PointwiseRow rows[] = {
#define ROW(op, ...) {Pointwise::op, __VA_ARGS__},
#include "ir/graph/pointwise_rows.def"
#undef ROW
};

/// The name and the combiner of each Reduction.
constexpr std::pair<std::string_view, Pointwise> reductions[] = {{"aten::sum", Pointwise::add},
                                                                 {"braze::prod", Pointwise::mul},
                                                                 {"aten::amax", Pointwise::maximum},
                                                                 {"aten::amin", Pointwise::minimum}};

}  // namespace

std::span<const PointwiseRow> pointwise_rows() { return rows; }

const PointwiseRow& row(Pointwise op) { return rows[static_cast<size_t>(op)]; }

std::string_view name_of(Reduction reduction) { return reductions[static_cast<size_t>(reduction)].first; }

Pointwise combiner(Reduction reduction) { return reductions[static_cast<size_t>(reduction)].second; }

Scalar identity(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::sum: return 0;
    case Reduction::prod: return 1;
    case Reduction::amax: return lowest(dtype);
    case Reduction::amin: return highest(dtype);
  }
  bug("unknown reduction");
}

}  // namespace braze::detail
