#pragma once

#include "codegen/cpu/loops.h"

namespace braze::detail::cpu {

/// Terms that a lane adds up before their sum moves to the total.
inline constexpr int64_t block_terms = 32;

/// The running results of the reductions of one pass, one Reg for each. Terms go into partial results, and
/// those into totals; the total of a long float sum is an f64, so that its error does not grow with length.
class Accumulators {
 public:
  Accumulators(Loops& loops, const Pass& pass);

  /// Whether partial results must cover only a block of terms.
  bool blocked() const;

  Regs empty_partials(int parts) const { return empty(parts, false); }
  Regs empty_totals(int parts) const { return empty(parts, true); }

  /// Takes in the operands at the current points; only where `mask` is true, if there is one.
  Regs take(const Regs& partials, const Reg& mask) const;
  Regs add_to_totals(const Regs& totals, const Regs& partials) const;
  /// Parts and lanes are joined pairwise.
  Regs merge_parts(const Regs& partials) const;
  Regs merge_lanes(const Regs& totals) const;
  /// Makes `totals` the values of the reductions.
  void finish(const Regs& totals) const;

 private:
  const Instr& instr(int i) const { return loops_.kernel.body[i]; }
  bool is_long_sum(int i) const;
  Regs each(const std::function<Reg(int instruction, int member)>& make) const;
  Regs empty(int parts, bool total) const;
  Reg join(int i, const Reg& a, const Reg& b) const;

  Loops& loops_;
  std::vector<int> members_;
};

}  // namespace braze::detail::cpu
