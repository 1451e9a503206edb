#pragma once

#include "codegen/schedule/schedule.h"

// What the schedules that make several kernels of one nest share.

namespace braze::detail {

/// Gives the nest the axes `order`, of which `outer` are outer. Axes that are left out must have size 1.
void reorder_axes(Nest& nest, const Shape& order, int outer);

/// Puts the outer axes, and the inner ones, in the order in which the largest accesses lie in memory, and
/// merges neighbours that every access steps through evenly. Leaves at least one outer axis.
/// Returns whether the axis that is innermost in memory is an inner one.
bool arrange_axes(Nest& nest);

/// A nest with its axes ordered and collapsed, and with a schedule.
Kernel arranged(Nest nest, const Machine& machine);

/// The outer points that a batch of one would have. Counting chunks for so many, whatever the batch, keeps
/// its size out of the chunks' length, and so out of the kernels' source.
int64_t unbatched_points(const Kernel& kernel);
/// How many points of the first inner axis go in each of about `chunks` chunks.
int64_t chunk_length_for(const Kernel& kernel, int64_t chunks);
/// Adds outer axis 0, which counts chunks of `length` points of the first inner axis.
void cut_into_chunks(Kernel& kernel, int64_t length);
/// Drops the axis of size 1 that a kernel in chunks has if it had no other outer axis.
void drop_idle_outer_axis(Kernel& kernel);

/// Appends instructions to a nest. Each function gives the position of the new one.
class Draft {
 public:
  explicit Draft(Nest& nest) : nest_(nest) {}

  int add(Instr instr);
  int constant(Scalar value, DType dtype);
  int index(Linear at);
  /// The last operand's dtype is the result's, unless `op` compares.
  int apply(Pointwise op, std::vector<int> operands);
  int cast(int value, DType dtype);
  int reduce(Reduction reduction, int value);
  /// The conjunction of a mask, which may be -1, and a condition.
  int both(int mask, int condition);
  /// load, store and accumulate use the buffer, position, dtype and mask of `element`.
  int load(Instr element);
  int store(Instr element, int value);
  int accumulate(Instr element, Pointwise op, int value);
  /// Adds `value` to an element that no other point touches. Halves are rounded once.
  int increase(const Instr& element, int value);

 private:
  Nest& nest_;
};

/// The kernels of one nest, and the scratch buffers that they pass results in.
class Stages {
 public:
  Stages(std::vector<KernelBuffer> buffers, const Machine& machine)
      : machine(machine), buffers_(std::move(buffers)) {}

  /// An element of a new scratch buffer, with its dtype and slot.
  Instr scratch(std::string name, DType dtype, int64_t elements);
  /// Drops dead code, names the kernel, and renumbers its slots so that it takes only the arguments that it
  /// uses.
  void add(Kernel kernel);
  /// Adds a nest whose points may run in any order, whichever axes it calls inner.
  void add_pointwise(Nest nest);
  Scheduled take() { return std::move(result_); }

  const Machine& machine;

 private:
  std::vector<KernelBuffer> buffers_;
  Scheduled result_;
};

struct ExponentialSum;

/// How many points of the first inner axis go in each chunk of a row or column kernel, for it to fill the
/// machine; all of them if it does so already.
int64_t chunk_length(const Kernel& kernel, const Machine& machine);

/// Adds two kernels, whose sums have a fixed order: the first reduces each chunk of `length` points and does
/// all that happens at inner points; the second reduces the chunks and does the rest.
/// `whole` must need a single sweep, but for `exponentials`.
void add_split(const Kernel& whole, int64_t length, const std::vector<ExponentialSum>& exponentials,
               Stages& stages);

/// For a nest that neither scatters nor scans.
void schedule_plain(Nest nest, Stages& stages);
/// For a row or column kernel with several sweeps over more than `longest_swept_row` points.
void schedule_long_rows(Kernel kernel, Stages& stages);
/// For a nest with a store that scatters.
void schedule_scatter(Nest nest, Stages& stages);
/// For a nest with a scan.
void schedule_scan(Nest nest, Stages& stages);

}  // namespace braze::detail
