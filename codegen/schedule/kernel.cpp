#include "codegen/schedule/kernel.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

std::string position_of(const Instr& instr) {
  const Linear& at = instr.at;
  std::string text = at.offset ? std::to_string(at.offset) : "";
  for (size_t a = 0; a < at.strides.size(); ++a) {
    if (at.strides[a] == 0) continue;
    if (!text.empty()) text += " + ";
    text += at.strides[a] == 1 ? fmt::format("i{}", a) : fmt::format("{} * i{}", at.strides[a], a);
  }
  for (const Indirect& term : instr.indirect)
    text += fmt::format("{}{} * v{}", text.empty() ? "" : " + ", term.stride, term.index);
  return text.empty() ? "0" : text;
}

std::string to_string(const Instr& instr) {
  const std::string operands = fmt::format("v{}", fmt::join(instr.operands, ", v"));
  const std::string element = fmt::format("b{}[{}]{}", instr.slot, position_of(instr),
                                          instr.mask >= 0 ? fmt::format(" if v{}", instr.mask) : "");
  switch (instr.code) {
    case Code::constant: return to_string(instr.value);
    case Code::scalar: return fmt::format("s{}", instr.slot);
    case Code::index: return position_of(instr);
    case Code::within: return fmt::format("0 <= {} < {}", position_of(instr), instr.limit);
    case Code::load: return element;
    case Code::apply: return fmt::format("{}({})", row(instr.op).stem(), operands);
    case Code::fault: return fmt::format("fault s{} if {}", instr.slot, operands);
    case Code::reduce: return fmt::format("reduce {}({})", row(combiner(instr.reduction)).stem(), operands);
    case Code::scan: return fmt::format("scan({})", operands);
    case Code::store:
      return fmt::format("{} {} in {}", instr.accumulates ? row(instr.op).stem() : "store", operands,
                         element);
  }
  bug("unknown instruction");
}

}  // namespace

std::string_view name_of(Schedule schedule) {
  switch (schedule) {
    case Schedule::pointwise: return "pointwise";
    case Schedule::tiled: return "tiled";
    case Schedule::row: return "row";
    case Schedule::column: return "column";
    case Schedule::row_scan: return "row scan";
    case Schedule::column_scan: return "column scan";
    case Schedule::row_scatter: return "row scatter";
    case Schedule::column_scatter: return "column scatter";
  }
  bug("unknown schedule");
}

int64_t Kernel::outer_points() const { return numel(Shape(sizes.begin(), sizes.begin() + outer)); }
int64_t Kernel::inner_points() const { return numel(Shape(sizes.begin() + outer, sizes.end())); }

bool Kernel::lanes_are_inner() const {
  return schedule == Schedule::row || schedule == Schedule::row_scan || schedule == Schedule::row_scatter;
}

std::vector<uint64_t> varying_axes(const Nest& nest) {
  std::vector<uint64_t> varying(nest.body.size());
  for (size_t i = 0; i < nest.body.size(); ++i) {
    const Instr& instr = nest.body[i];
    if (instr.code != Code::store) for_each_use(instr, [&](int used) { varying[i] |= varying[used]; });
    for (const Indirect& term : instr.indirect) varying[i] |= varying[term.index];
    for (size_t a = 0; a < instr.at.strides.size(); ++a)
      if (instr.at.strides[a] != 0) varying[i] |= uint64_t{1} << a;
    if (instr.code == Code::scan)
      for (size_t a = nest.outer; a < nest.sizes.size(); ++a) varying[i] |= uint64_t{1} << a;
    if (instr.code == Code::reduce) varying[i] &= (uint64_t{1} << nest.outer) - 1;
  }
  return varying;
}

std::vector<int> sweeps_needed(const Nest& nest) {
  std::vector<int> sweeps(nest.body.size());
  for (size_t i = 0; i < nest.body.size(); ++i) {
    for_each_use(nest.body[i], [&](int used) { sweeps[i] = std::max(sweeps[i], sweeps[used]); });
    if (nest.body[i].code == Code::reduce) ++sweeps[i];
  }
  return sweeps;
}

std::vector<Pass> passes(const Nest& nest, Reuse reuse) {
  const int count = static_cast<int>(nest.body.size());
  const std::vector<uint64_t> varying = varying_axes(nest);
  const auto code = [&](int i) { return nest.body[i].code; };
  const auto is_inner = [&](int i) { return varying[i] >> nest.outer != 0; };
  const auto is_effect = [&](int i) { return nest.body[i].is_effect(); };

  const std::vector<int> ready = sweeps_needed(nest);
  int sweeps = 0;
  for (int i = 0; i < count; ++i) sweeps = std::max(sweeps, ready[i] + (is_effect(i) && is_inner(i)));

  std::vector<Pass> result(sweeps + 1);
  std::vector<int> home(count, -1);  // The sweep that computes a value for later ones.
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    std::vector<bool> needed(count);
    for (int i = count; i-- > 0;) {
      if (code(i) == Code::reduce) needed[i] = ready[i] == sweep + 1;
      if (is_effect(i)) needed[i] = is_inner(i) && sweep == sweeps - 1;
      if (!needed[i]) continue;
      if (home[i] >= 0) {
        slot_for(result[home[i]].kept, i);
        continue;
      }
      if (reuse == Reuse::keep && code(i) != Code::index && code(i) != Code::within) home[i] = sweep;
      result[sweep].loop.push_back(i);
      for_each_use(nest.body[i], [&](int used) { needed[used] = needed[used] || is_inner(used); });
    }
  }
  for (int i = 0; i < count; ++i)
    if (!is_inner(i) && code(i) != Code::reduce) result[is_effect(i) ? sweeps : ready[i]].once.push_back(i);

  const auto stores_last = [&](int a, int b) {
    return std::pair(code(a) == Code::store, a) < std::pair(code(b) == Code::store, b);
  };
  for (Pass& pass : result) {
    std::sort(pass.once.begin(), pass.once.end(), stores_last);
    std::sort(pass.loop.begin(), pass.loop.end(), stores_last);
    std::sort(pass.kept.begin(), pass.kept.end());
  }
  return result;
}

bool fits_32_bits(const Nest& nest) {
  constexpr int64_t limit = (int64_t{1} << 31) - (int64_t{1} << 20);
  if (numel(nest.sizes) > limit) return false;
  for (const Instr& instr : nest.body) {
    if (!instr.has_position()) continue;
    int64_t reach = std::abs(instr.at.offset);
    for (size_t a = 0; a < nest.sizes.size(); ++a) reach += std::abs(instr.at.strides[a]) * nest.sizes[a];
    for (const Indirect& term : instr.indirect) reach += std::abs(term.stride) * term.limit;
    if (reach > limit || instr.limit > limit) return false;
  }
  return true;
}

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("{} {}: outer {}, inner {}", name_of(kernel.schedule), kernel.name,
                                 to_string(Shape(kernel.sizes.begin(), kernel.sizes.begin() + kernel.outer)),
                                 to_string(Shape(kernel.sizes.begin() + kernel.outer, kernel.sizes.end())));
  if (kernel.band_rows > 0) text += fmt::format(", in bands of {} rows", kernel.band_rows);
  if (kernel.chunks) text += fmt::format(", in chunks of {} points in all", kernel.chunks->total);
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instr& instr = kernel.body[i];
    const bool has_value = !instr.is_effect();
    text += fmt::format("\n  {}{}", has_value ? fmt::format("v{} : {} = ", i, short_name(instr.dtype)) : "",
                        to_string(instr));
  }
  return text + "\n";
}

}  // namespace braze::detail
