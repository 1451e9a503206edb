#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/cuda/frame.h"
#include "codegen/cuda/pairs.h"

namespace braze::detail::cuda {

/// Prints a kernel's instructions for the lanes of one thread. A value that differs by lane is an array
/// over `l`, or a local of a loop over `l`. Loads come first, so that they are in flight together.
/// A loop with halves takes two lanes at a time, `l0` and `l1`, and has each value as a pair, as an array
/// of two lanes, or as both.
///
/// A thread outside the nest computes on zeros and touches no memory, so it can join in barriers.
class BodyPrinter {
 public:
  /// `kernel` is that of the frame, or its interior.
  BodyPrinter(Frame& frame, const Kernel& kernel, const LanePlan& plan);

  struct LaneLoop {
    /// The condition that the first lane is inside the nest; empty if it always is. Ragged lanes also
    /// need the variable `left`.
    std::string live;
    /// Whether values must outlast the loop over lanes.
    bool lasting = false;
    /// Prints what else each lane does once its values are known.
    std::function<void()> each_lane;
    std::vector<int> results;  ///< The values that each_lane reads.
  };
  /// Prints `instructions`, reductions aside. Their positions and addresses must be defined.
  void print(const std::vector<int>& instructions, const LaneLoop& loop);

  /// The expression for an instruction's value in a lane.
  std::string value(int instruction, std::string_view lane = "l") const;
  /// Makes `expression`, in which `{0}` is the lane, the value of an instruction that is not printed.
  void bind(int instruction, std::string expression) { values_[instruction] = std::move(expression); }

  std::string name(int instruction) const;
  bool differs(int instruction) const { return plan_.differs[instruction]; }
  /// The condition that lane `l` is inside the nest.
  std::string lane_is_live(const std::string& live) const;
  /// Has `statements` print code for each lane.
  void for_lanes(const std::function<void()>& statements);

 private:
  void compute(const std::vector<int>& instructions, const LaneLoop& loop);
  void compute(int instruction, const LaneLoop& loop);
  void compute_in_pairs(const std::vector<int>& instructions, const Pairs& pairs, const LaneLoop& loop);
  void declare_lanes(int instruction, bool zeroed);
  void load(const std::vector<int>& loads, const std::string& live);
  void load_straddling(const std::vector<int>& loads, const std::string& live);
  void move_vectors(const std::vector<int>& accesses, const std::string& live);

  /// The expression for lane `l` of a load that is not a vector.
  std::string lane_of(int load, const std::vector<int>& vectors);
  /// Gives the expression for an instruction's value in some lane.
  using Values = std::function<std::string(int)>;
  Values in_lane_l() const {
    return [this](int instruction) { return value(instruction); };
  }
  /// The expression for an instruction in the lane that the variable `lane` counts.
  std::string formula(int instruction, std::string_view lane, const Values& values);
  std::string lane_offset(std::string_view lane = "l") const;
  /// The position of an instruction, but for the lane's part of its `at`. Indices are converted to `type`.
  std::string start(int instruction, std::string_view type, const Values& values);
  std::string element(int access);
  std::string mask(const Instr& instr) const { return instr.mask < 0 ? "" : value(instr.mask); }

  Frame& frame_;
  const Kernel& kernel_;
  Text& text_;
  const LanePlan& plan_;
  const Lanes& lanes_;
  std::vector<std::string> values_;
};

}  // namespace braze::detail::cuda
