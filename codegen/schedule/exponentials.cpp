#include "codegen/schedule/exponentials.h"

#include <cmath>

namespace braze::detail {
namespace {

/// A chunk's exponentials may be far larger than the row's. With huge weights, such as the scores of masked
/// positions, its sum would overflow where the row's does not, so a second is smaller by this factor.
constexpr double weighted_headroom = 0x1p40;

bool is_positive_constant(const Instr& instr) {
  return instr.code == Code::constant && instr.value.to_double() > 0 &&
         std::isfinite(instr.value.to_double());
}

/// If an instruction multiplies or divides a value by a positive constant, that value.
std::optional<int> scaled_value(const Nest& nest, const Instr& instr) {
  const bool multiplies = instr.is(Pointwise::mul);
  if (!multiplies && !instr.is(Pointwise::div)) return std::nullopt;
  if (is_positive_constant(nest.body[instr.operands[1]])) return instr.operands[0];
  if (multiplies && is_positive_constant(nest.body[instr.operands[0]])) return instr.operands[1];
  return std::nullopt;
}

/// What `value` is an exact copy of in a wider dtype, or else itself.
int before_widening(const Nest& nest, int value) {
  const Instr& instr = nest.body[value];
  if (!instr.is(Pointwise::cast)) return value;
  const DType from = nest.body[instr.operands[0]].dtype;
  const bool widens = is_floating(from) && is_floating(instr.dtype) && size_of(from) < size_of(instr.dtype);
  return widens ? before_widening(nest, instr.operands[0]) : value;
}

bool is_maximum_of(const Nest& nest, int value, int x) {
  const Instr& instr = nest.body[before_widening(nest, value)];
  return instr.code == Code::reduce && instr.reduction == Reduction::amax &&
         before_widening(nest, instr.operands[0]) == before_widening(nest, x);
}

/// Whether `condition` compares the maximum of `x`, or its magnitude, with an infinity.
bool tests_for_infinite_maximum(const Nest& nest, const Instr& condition, int x) {
  if (!condition.is(Pointwise::eq)) return false;
  const size_t side = nest.body[condition.operands[0]].code == Code::constant ? 0 : 1;
  const Instr& bound = nest.body[condition.operands[side]];
  int tested = condition.operands[1 - side];
  if (nest.body[tested].is(Pointwise::abs)) tested = nest.body[tested].operands[0];
  return bound.code == Code::constant && std::isinf(bound.value.to_double()) &&
         is_maximum_of(nest, tested, x);
}

bool is_shifted_by_maximum(const Nest& nest, const ExponentialSum& it) {
  const Instr& shift = nest.body[it.shift];
  if (!shift.is(Pointwise::where)) return is_maximum_of(nest, it.shift, it.x);
  const Instr& stand_in = nest.body[shift.operands[1]];
  return tests_for_infinite_maximum(nest, nest.body[shift.operands[0]], it.x) &&
         stand_in.code == Code::constant && stand_in.value.to_double() == 0 &&
         is_maximum_of(nest, shift.operands[2], it.x);
}

/// `depth` is from sweeps_needed.
std::optional<ExponentialSum> as_exponential_sum(const Nest& nest, int sum, const std::vector<int>& depth) {
  ExponentialSum it{sum};
  int at = nest.body[sum].operands[0];
  // A term with a second weight could overflow in a chunk, and not in the row.
  if (nest.body[at].is(Pointwise::mul)) {
    const std::vector<int>& factors = nest.body[at].operands;
    const size_t weight = depth[factors[0]] == 0 ? 0 : 1;
    if (depth[factors[weight]] != 0) return std::nullopt;
    it.weight = factors[weight];
    at = factors[1 - weight];
  }
  if (!nest.body[at].is(Pointwise::exp) && !nest.body[at].is(Pointwise::exp2)) return std::nullopt;
  for (std::optional<int> below = nest.body[at].operands[0]; below;
       below = scaled_value(nest, nest.body[at])) {
    it.path.insert(it.path.begin(), at);
    at = *below;
  }
  if (!nest.body[at].is(Pointwise::sub)) return std::nullopt;
  it.x = nest.body[at].operands[0];
  it.shift = nest.body[at].operands[1];
  if (depth[it.x] != 0 || !is_shifted_by_maximum(nest, it)) return std::nullopt;
  return it;
}

/// Appends the exponential of `x - shift`. `place` gives the position in the draft of a constant of `nest`.
template <class Moved>
int exponential(Draft& draft, const Nest& nest, const ExponentialSum& it, int x, int shift, Moved place) {
  int value = draft.apply(Pointwise::sub, {x, shift});
  for (const int i : it.path) {
    Instr step = nest.body[i];
    for (int& operand : step.operands)
      operand = nest.body[operand].code == Code::constant ? place(operand) : value;
    value = draft.add(std::move(step));
  }
  return value;
}

int is_finite(Draft& draft, int value, DType dtype) {
  const int magnitude = draft.apply(Pointwise::abs, {value});
  return draft.apply(Pointwise::lt, {magnitude, draft.constant(HUGE_VAL, dtype)});
}

}  // namespace

std::vector<ExponentialSum> exponential_sums(const Nest& nest) {
  const std::vector<int> depth = sweeps_needed(nest);
  std::vector<ExponentialSum> sums;
  for (int i = 0; i < std::ssize(nest.body); ++i) {
    if (nest.body[i].code != Code::reduce || nest.body[i].reduction != Reduction::sum) continue;
    if (auto found = as_exponential_sum(nest, i, depth)) sums.push_back(std::move(*found));
  }
  return sums;
}

std::vector<int> terms_in_chunk(Nest& chunks, const ExponentialSum& it, int peak) {
  Draft draft(chunks);
  const DType dtype = chunks.body[it.sum].dtype;
  // A chunk that is all masked must add 0, and one with an infinity infinity, where x - peak would be NaN.
  const int shift =
      draft.apply(Pointwise::where, {is_finite(draft, peak, dtype), peak, draft.constant(0, dtype)});
  const int term = exponential(draft, chunks, it, it.x, shift, [](int constant) { return constant; });
  if (!it.weight) return {term};
  const int weighted = draft.apply(Pointwise::mul, {term, *it.weight});
  return {weighted, draft.apply(Pointwise::mul, {weighted, draft.constant(1 / weighted_headroom, dtype)})};
}

int share_of_chunk(Draft& draft, const Nest& whole, const std::vector<int>& moved, const ExponentialSum& it,
                   const std::vector<int>& sums, int peak) {
  const int scale = exponential(draft, whole, it, peak, moved[it.shift], [&](int i) { return moved[i]; });
  const int share = draft.apply(Pointwise::mul, {sums[0], scale});
  if (!it.weight) return share;
  const DType dtype = whole.body[it.sum].dtype;
  const int scaled_down = draft.apply(Pointwise::mul, {sums[1], scale});
  const int restored = draft.apply(Pointwise::mul, {scaled_down, draft.constant(weighted_headroom, dtype)});
  return draft.apply(Pointwise::where, {is_finite(draft, sums[0], dtype), share, restored});
}

}  // namespace braze::detail
