#include "ir/ops/backward_reads.h"

#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// `others` and `all` are what the node's other operands, and all of them, were computed from.
BackwardReads reads_of(const Node& node, size_t operand, uint64_t others, uint64_t all) {
  using enum Pointwise;
  if (node.prim == Prim::copy) return {.possible = view_root(node.input(0))->node() ? ~uint64_t{0} : 0};
  if (is_library_call(node.prim) || node.is(mul) || (node.is(div) && operand == 0)) return {others};
  if (node.prim == Prim::reduce && node.reduction != Reduction::sum)
    return node.reduction == Reduction::prod ? BackwardReads{all} : BackwardReads{0, all};
  if (node.prim != Prim::pointwise)
    return {0, node.prim == Prim::with_gradient && node.inputs().size() > 2 ? all : 0};
  for (const Pointwise op : {add, sub, neg, cast, where, check, floor, ceil, trunc, round})
    if (node.is(op)) return {};
  return node.is(maximum) || node.is(minimum) || node.is(fmod) || node.is(copysign) ? BackwardReads{0, all}
                                                                                    : BackwardReads{all};
}

}  // namespace

std::vector<BackwardReads> backward_reads(const Graph& expansion) {
  std::vector<BackwardReads> reads(expansion.input_count());
  ValueTable<uint64_t> sources(expansion);
  for (size_t i = 0; i < reads.size(); ++i) sources[expansion.input(i)] = BackwardReads::bit(i);
  for (const Node& node : expansion.nodes()) {
    if (node.prim == Prim::none || node.prim == Prim::detach) continue;
    const auto operands = node.operands();
    uint64_t all = 0, conditions = 0;
    for (const SsaValue* operand : operands) {
      all |= sources[operand];
      if (!is_floating(operand->tensor().dtype)) conditions |= sources[operand];
    }
    sources[node.output()] = all;
    for (size_t k = 0; k < operands.size() && is_floating(node.output()->tensor().dtype); ++k) {
      const BackwardReads read =
          reads_of(node, k, operands.size() == 2 ? sources[operands[1 - k]] : all, all);
      for (size_t i = 0; i < reads.size() && (read.certain | read.possible | conditions) != 0; ++i)
        if (sources[operands[k]] & BackwardReads::bit(i))
          reads[i] = {reads[i].certain | read.certain, reads[i].possible | read.possible | conditions};
    }
  }
  return reads;
}

}  // namespace braze::detail
