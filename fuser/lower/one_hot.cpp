#include "fuser/lower/one_hot.h"

#include <algorithm>
#include <vector>

#include "ir/ops/builder/math.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

SsaValue* unexpanded(SsaValue* value) {
  return value->prim() == Prim::expand ? value->node()->input(0) : value;
}

/// The size of a value along a dimension that is counted from the end, as broadcasting aligns them.
int64_t size_from_end(const SsaValue* value, int64_t from_end) {
  const Shape& sizes = value->tensor().sizes;
  return from_end > std::ssize(sizes) ? 1 : sizes.end()[-from_end];
}

/// Whether a value holds the numbers from 0 to `length` along that dimension, and has no other.
bool counts_along(const SsaValue* value, int64_t from_end, int64_t length) {
  const SsaValue* counter = value->prim() == Prim::reshape ? value->node()->input(0) : value;
  return counter->prim() == Prim::iota && value->tensor().numel() == length &&
         size_from_end(value, from_end) == length;
}

bool is_result_of(const SsaValue* value, Pointwise op) { return value->node() && value->node()->is(op); }

}  // namespace

Expr sum_of_one_hot(const Node& reduction, Builder& builder) {
  SsaValue* terms = reduction.input(0);
  const Shape& sizes = terms->tensor().sizes;
  Shape dims = reduction.ints_argument(1);
  std::erase_if(dims, [&](int64_t dim) { return sizes[dim] == 1; });
  if (reduction.reduction != Reduction::sum || dims.size() != 1 || sizes[dims[0]] == 0) return {};
  const int64_t length = sizes[dims[0]], from_end = std::ssize(sizes) - dims[0];

  std::vector<DType> casts;  // The last first. They all keep zeros.
  for (; is_result_of(terms, Pointwise::cast); terms = terms->node()->input(0))
    casts.push_back(terms->tensor().dtype);
  if (!is_result_of(terms, Pointwise::where)) return {};
  const Node& choice = *terms->node();
  const std::optional<Scalar> other = builder.wrap(choice.input(2)).constant();
  SsaValue* value = unexpanded(choice.input(1));
  if (!is_result_of(choice.input(0), Pointwise::eq) || !other || other->to_double() != 0 ||
      size_from_end(value, from_end) != 1)
    return {};
  const Node& comparison = *choice.input(0)->node();
  for (const size_t side : {0, 1}) {
    const Expr index = builder.wrap(unexpanded(comparison.input(1 - side)));
    if (!counts_along(unexpanded(comparison.input(side)), from_end, length) ||
        size_from_end(index.value(), from_end) != 1)
      continue;
    const Expr is_there = (index >= 0) & (index < builder.parameter(length, DType::i64));
    Expr term = where(is_there, builder.wrap(value), builder.wrap(choice.input(2)));
    for (auto dtype = casts.rbegin(); dtype != casts.rend(); ++dtype) term = cast(term, *dtype);
    return expand(term + 0, reduction.output()->tensor().sizes);  // The sum of -0.0 is 0.0.
  }
  return {};
}

}  // namespace braze::detail
