#include "fuser/group/policy.h"

#include <algorithm>
#include <bit>

namespace braze::detail {
namespace {

/// Below a group's own limits, to leave room for the estimates to be wrong.
constexpr int64_t most_expected_accesses = 56;
constexpr double most_expected_cost = 1600;

/// The costs up to which a value is computed twice, many times, and again for every row that it is broadcast
/// to.
constexpr int most_cost_twice = 64, most_cost_often = 16, most_cost_each_row = 23;
constexpr size_t most_instances_of_one_value = 16;

int64_t expected_accesses(const Estimate& estimate) { return static_cast<int64_t>(estimate.leaves) + 1; }
double expected_cost(const Estimate& estimate) { return std::min(estimate.share, most_expected_cost / 2); }

bool reduce_alike(const Node* a, const Node* b) {
  return !a || !b ||
         (a->input(0)->tensor().sizes == b->input(0)->tensor().sizes &&
          a->ints_argument(1) == b->ints_argument(1));
}

}  // namespace

bool repeats_too_much(const Node& node, const Estimate& estimate, const Space& space,
                      std::span<const int> indices) {
  const uint64_t loops = space.axes(Role::outer) | space.axes(Role::inner);
  int64_t evaluations = 0;
  bool in_innermost_loop = false, is_gathered = false;
  for (const int index : indices) {
    const uint64_t used = space.axes_of(index);
    evaluations += space.points(used);
    is_gathered |= space.is_indirect(index);
    in_innermost_loop |= (used & std::bit_floor(loops)) != 0;
  }
  const int64_t elements = node.output()->tensor().numel();
  const bool is_cheap = node.prim != Prim::reduce &&
                        estimate.cost <= (evaluations <= 2 * elements ? most_cost_twice : most_cost_often);
  if (indices.size() > most_instances_of_one_value || (evaluations > elements && !is_cheap)) return true;
  // Each leaf would be gathered in its place.
  if (is_gathered && estimate.leaves > 1 && evaluations > std::max<int64_t>(2 * elements, 1 << 16))
    return true;
  // A broadcast value is recomputed for every row, unless it can be hoisted, as a reduction always is.
  const int64_t points = space.points(loops);
  const bool is_broadcast = in_innermost_loop && points >= 8 * evaluations && points >= 1 << 16;
  return is_broadcast && node.prim != Prim::reduce && estimate.cost > most_cost_each_row;
}

// Storing and loading moves the value twice; small operands, such as a row's statistics, are let off.
bool is_worth_recomputing(const SsaValue* value, const Estimate& estimate) {
  // Kernels that test an index load it anyway.
  if (value->tensor().dtype == DType::boolean && estimate.leaves == 1 &&
      is_integer(estimate.leaf[0]->tensor().dtype) && estimate.cost <= most_cost_often)
    return true;
  return !is_sweep(value->prim()) && estimate.cost <= most_cost_twice &&
         estimate.leaves <= Estimate::most_leaves &&
         estimate.bytes_read(value->tensor().numel()) <= 2 * value->tensor().bytes() * 9 / 8;
}

Shape frame_of(const TensorType& type) {
  const Shape strides = type.is_contiguous() ? type.strides : strides_like(type.sizes, {type.strides});
  Shape frame;
  for (size_t d = 0; d < strides.size(); ++d)
    if (type.sizes[d] > 1) frame.insert(frame.end(), {type.sizes[d], strides[d]});
  return frame;
}

bool ExpectedWork::allow(const Estimate& estimate) const {
  return reduce_alike(reduction_, estimate.reduction) &&
         accesses_ + expected_accesses(estimate) <= most_expected_accesses &&
         cost_ + expected_cost(estimate) <= most_expected_cost;
}

void ExpectedWork::add(const Estimate& estimate) {
  accesses_ += expected_accesses(estimate);
  cost_ += expected_cost(estimate);
  if (!reduction_) reduction_ = estimate.reduction;
}

}  // namespace braze::detail
