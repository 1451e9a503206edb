#pragma once

#include <functional>

#include "codegen/cpu/access.h"

namespace braze::detail::cpu {

/// Writes a kernel's instructions into the loops that a schedule opens, each in the outermost loop that
/// can hold it.
class BodyWriter {
 public:
  BodyWriter(const Kernel& kernel, Writer& writer, Accessor& access);

  /// Runs `write` with `index` as the index along `axis`; the values that it makes end with it.
  /// An empty index means that the lanes cover the whole axis.
  void inside(int axis, const Reg& index, const std::function<void()>& write);

  /// Writes those of `instructions` that are ready, in order, but no stores or reductions.
  void compute(const std::vector<int>& instructions);
  /// Computes `instructions`, and then writes the stores among them.
  void run(const std::vector<int>& instructions);
  void compute() { compute(kernel_.whole_body()); }
  void run() { run(kernel_.whole_body()); }

  Reg& value(int i) { return values_[i]; }
  Reg shift(int i) { return access_.shift(i, values_); }

  /// What the kernel's function returns.
  Reg fault_code();

 private:
  bool ready(int i) const;
  void describe(int i);
  Reg evaluate(int i);
  Reg mask_of(const Instr& instr) const { return instr.mask < 0 ? Reg() : values_[instr.mask]; }
  Reg fault(const Instr& instr);

  const Kernel& kernel_;
  Writer& w_;
  Accessor& access_;
  std::vector<uint64_t> varying_;
  Regs values_;
  uint64_t open_axes_ = 0;
  Reg fault_slot_;
};

}  // namespace braze::detail::cpu
