#include "fuser/group/affine.h"

#include <algorithm>

namespace braze::detail {
namespace {

/// Beyond this, a value is left to the kernel's arithmetic, which may wrap around.
constexpr int64_t largest = int64_t{1} << 31;

bool is_small(int64_t value) { return value > -largest && value < largest; }

bool is_fixed(const Linear& value) {
  return std::ranges::all_of(value.strides, [](int64_t stride) { return stride == 0; });
}

bool is_small(const Linear& value, const Shape& sizes) {
  for (size_t a = 0; a < sizes.size(); ++a)
    if (value.strides[a] != 0 &&
        !(is_small(value.strides[a]) && is_small(sizes[a]) && is_small(value.strides[a] * sizes[a])))
      return false;
  return is_small(value.offset);
}

}  // namespace

std::optional<Linear> AffineValues::derive(const Instr& instr) const {
  if (instr.dtype != DType::i64) return std::nullopt;
  if (instr.code == Code::index) return instr.indirect.empty() ? std::optional(instr.at) : std::nullopt;
  Linear result{0, Shape(step_.nest.sizes.size(), 0)};
  if (instr.code == Code::constant) return Linear{instr.value.to_int(), result.strides};
  if (instr.code == Code::scalar && step_.scalars[instr.slot]->prim == Prim::literal)
    return Linear{step_.scalars[instr.slot]->attribute<HostTensor>("value")->get(0).to_int(), result.strides};
  if (instr.code != Code::apply || !values_[instr.operands.front()] || !values_[instr.operands.back()])
    return std::nullopt;

  const Linear &a = *values_[instr.operands.front()], &b = *values_[instr.operands.back()];
  if (instr.op == Pointwise::neg) {
    result.add(a, -1);
  } else if (instr.op == Pointwise::add || instr.op == Pointwise::sub) {
    result = a;
    result.add(b, instr.op == Pointwise::add ? 1 : -1);
  } else if (instr.op == Pointwise::mul && (is_fixed(a) || is_fixed(b))) {
    result.add(is_fixed(a) ? b : a, is_fixed(a) ? a.offset : b.offset);
  } else {
    return std::nullopt;
  }
  return result;
}

std::optional<Linear> AffineValues::of(int instr) {
  while (values_.size() <= instr) {
    std::optional<Linear> value = derive(step_.nest.body[values_.size()]);
    values_.push_back(value && is_small(*value, step_.nest.sizes) ? std::move(value) : std::nullopt);
  }
  return values_[instr];
}

std::optional<bool> AffineValues::decide(Pointwise op, const std::vector<int>& operands) {
  if (op != Pointwise::lt && op != Pointwise::ge) return std::nullopt;
  std::optional<Linear> difference = of(operands[0]);
  const std::optional<Linear> bound = of(operands[1]);
  if (!difference || !bound || !is_fixed(*bound)) return std::nullopt;
  difference->add(*bound, -1);
  const Range range = difference->range(step_.nest.sizes);
  if (range.first < 0 && range.last >= 0) return std::nullopt;
  return (range.last < 0) == (op == Pointwise::lt);
}

}  // namespace braze::detail
