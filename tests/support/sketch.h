#pragma once

// For testing a back end alone: kernels built by hand or at random, and an interpreter for them.

#include <cstdint>
#include <vector>

#include "codegen/schedule/kernel.h"
#include "runtime/exec/device.h"

namespace braze::detail::sketch {

/// A kernel under construction. Each method appends an instruction and returns its position.
struct Sketch : Kernel {
  Sketch(Schedule schedule, Shape sizes, int outer);

  int add(Instr instr);
  int constant(Scalar value, DType dtype);
  int scalar(DType dtype);
  int within(Linear at, int64_t limit);
  /// From a new buffer.
  int load(DType dtype, Linear at, int mask = -1);
  int apply(Pointwise op, std::vector<int> operands);
  int cast(int value, DType to);
  int reduce(Reduction reduction, int value);
  /// To a new buffer.
  int store(int value, Linear at);
  /// To the element that `load` read.
  int overwrite(int load, int value);

  /// Row-major over the first `rank` axes; over all if that is negative.
  Linear dense(int rank = -1) const;
};

/// `relu(x + factor * y)` on `length` floats.
Sketch scale_add_relu(int64_t length, double factor = 0.5);

/// The schedules take turns with the seed. Sizes, strides, masks, alignment and dtypes are random. On
/// small_numbers(), every order of summation is exact.
Sketch random_sketch(int seed);
/// `usual`, unless BRAZE_TEST_SEEDS asks for another number of random kernels.
int seed_count(int usual);
std::vector<Scalar> small_numbers();

/// The bytes of each of a kernel's buffers.
using Memory = std::vector<std::vector<uint8_t>>;

/// Buffers that end with the last element that the kernel can reach, with `values` over and over in each.
/// Each buffer takes them at a different pace, so that all pairs meet.
Memory fill(const Kernel& kernel, const std::vector<Scalar>& values);
Scalar element(const Kernel& kernel, const Memory& memory, int slot, int64_t at);

/// The memory after the kernel, by the reference evaluator's arithmetic.
Memory interpret(const Kernel& kernel, Memory memory);
/// The memory after the kernel has run on a device. Each buffer is aligned only as the kernel says.
Memory run(Device& device, const Kernel& kernel, Memory memory, const std::vector<uint64_t>& scalars = {});
/// Runs a kernel that `launcher` has compiled already.
Memory run(Device& device, Launcher& launcher, const Kernel& kernel, Memory memory,
           const std::vector<uint64_t>& scalars = {});

}  // namespace braze::detail::sketch
