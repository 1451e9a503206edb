#include "codegen/cpu/accumulators.h"

#include <algorithm>
#include <numeric>

#include "codegen/cpu/ops.h"

namespace braze::detail::cpu {

Accumulators::Accumulators(Loops& loops, const Pass& pass)
    : loops_(loops),
      members_(loops.kernel.select(pass.loop, [](const Instr& i) { return i.code == Code::reduce; })) {}

bool Accumulators::is_long_sum(int i) const {
  return instr(i).reduction == Reduction::sum && is_floating(instr(i).dtype) && !loops_.choices.is_short;
}

bool Accumulators::blocked() const {
  return std::ranges::any_of(members_, [&](int i) { return is_long_sum(i); });
}

Regs Accumulators::each(const std::function<Reg(int, int)>& make) const {
  Regs results;
  loops_.w.name_after("reduce");
  for (int k = 0; k < members_.size(); ++k) results.push_back(make(members_[k], k));
  return results;
}

Regs Accumulators::empty(int parts, bool total) const {
  return each([&](int i, int) {
    const DType dtype = total && is_long_sum(i) ? DType::f64 : instr(i).dtype;
    return loops_.w.broadcast(constant(loops_.w, dtype, identity(instr(i).reduction, dtype)), loops_.width,
                              parts);
  });
}

Reg Accumulators::join(int i, const Reg& a, const Reg& b) const {
  return apply(combiner(instr(i).reduction), instr(i).dtype, instr(i).dtype, {a, b});
}

Regs Accumulators::take(const Regs& partials, const Reg& mask) const {
  return each([&](int i, int k) {
    const Reg next = join(i, partials[k], loops_.body.value(instr(i).operands[0]));
    return mask ? select(mask, next, partials[k]) : next;
  });
}

Regs Accumulators::add_to_totals(const Regs& totals, const Regs& partials) const {
  return each([&](int i, int k) {
    const Reg partial = convert("fpext", partials[k], totals[k].type.element);
    return totals[k].constant ? partial : join(i, totals[k], partial);
  });
}

Regs Accumulators::merge_parts(const Regs& partials) const {
  return each([&](int i, int k) {
    Reg rest = partials[k];
    for (int half = rest.count() / 2; half > 0; half /= 2) {
      rest = from_parts(half, [&](int part) { return join(i, rest.part(part), rest.part(part + half)); });
    }
    return rest;
  });
}

Regs Accumulators::merge_lanes(const Regs& totals) const {
  return each([&](int i, int k) {
    Reg rest = totals[k];
    for (int half = rest.type.lanes / 2; half > 0; half /= 2) {
      std::vector<int64_t> low(half), high(half);
      std::iota(low.begin(), low.end(), 0);
      std::iota(high.begin(), high.end(), half);
      const Reg first = pick_lanes(rest, low);
      rest = join(i, first, pick_lanes(rest, high));
    }
    return rest;
  });
}

void Accumulators::finish(const Regs& totals) const {
  each([&](int i, int k) {
    return loops_.body.value(i) = convert("fptrunc", totals[k], element_of(instr(i).dtype));
  });
}

}  // namespace braze::detail::cpu
