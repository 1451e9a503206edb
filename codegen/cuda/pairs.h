#pragma once

// Arithmetic on two float16 or bfloat16 lanes in one 32-bit word.
//
// A nest widens halves to float32, computes, and rounds. Where it rounds after one sum, difference or product
// of halves, a packed instruction gives the same bits: float32 has at least 2p + 2 digits for a half's p, so
// rounding twice is rounding once, and a product that underflows float32 is zero in a half either way. Signs,
// extremes, comparisons and selections do not round at all. Nothing else is packed: `a + b * c`, with an
// unrounded product, can differ from a packed multiply-add, and a scalar need not be a half.
//
// The pair of a half is its two lanes, the first in the low bits. The pair of a float32 is its two lanes
// rounded. The pair of a bool has 0xffff for each lane that is true.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "codegen/schedule/kernel.h"

namespace braze::detail::cuda {

/// Which instructions of a loop over lanes are computed in pairs, and how.
class Pairs {
 public:
  /// Empty if nothing in `loop` gains from pairs. `differs` is from differs_by_lane. Beside the loop's
  /// effects, something reads the lanes of `results`.
  static std::optional<Pairs> plan(const Kernel& kernel, const std::vector<bool>& differs,
                                   const std::vector<int>& loop, const std::vector<int>& results);

  /// Whether anything uses an instruction's two lanes, and whether anything uses its pair.
  bool needs_lanes(int instruction) const { return needs_lanes_[instruction]; }
  bool needs_pair(int instruction) const { return needs_pair_[instruction]; }
  /// Whether an instruction's lanes are taken out of its pair. If not, they are computed.
  bool is_unpacked(int instruction) const {
    return packed_[instruction] && is_half(kernel_.body[instruction].dtype);
  }

  /// Whether an instruction's pair is made from other pairs. If not, it is made from its two lanes.
  bool is_packed(int instruction) const { return packed_[instruction]; }
  /// The instructions whose pairs a packed one is made from.
  std::vector<int> sources(int instruction) const;
  /// The expression for the pair of a packed instruction, given the pairs of its sources.
  std::string packed(int instruction, const std::vector<std::string>& sources) const;
  /// The expression for the pair of any other, given that for its lane 0 or 1.
  std::string gathered(int instruction, const std::function<std::string(int)>& lane) const;

 private:
  Pairs(const Kernel& kernel, DType half) : kernel_(kernel), half_(half), packed_(kernel.body.size()) {}

  bool changes_width(int instruction) const;
  int behind_casts(int instruction) const;
  void find_packed(const std::vector<bool>& differs, const std::vector<int>& loop);
  bool keep_wanted(const std::vector<int>& loop);
  void find_odd_nans();
  void find_needed(const std::vector<int>& loop, const std::vector<int>& results);
  std::string twice(const Scalar& value) const;

  const Kernel& kernel_;
  DType half_;
  std::vector<bool> packed_, needs_lanes_, needs_pair_;
  /// Whether a pair may hold a NaN other than 0x7fff, which is the only one that rounding gives.
  std::vector<bool> has_odd_nans_;
};

}  // namespace braze::detail::cuda
