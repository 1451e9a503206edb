#pragma once

#include <braze/options.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "autodiff/partition.h"
#include "codegen/schedule/kernel.h"
#include "codegen/schedule/machine.h"
#include "ir/base/datum.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// A fused group, or a matrix product.
struct StepSummary {
  bool is_library_call = false;
  std::vector<std::string> ops;  ///< Its primitives' names, in order, without views and constants.
  /// One, or several for a long reduction, a scan or a scatter; none for a library call.
  std::vector<Kernel> kernels;
  /// The values in memory that it reads and writes, as `%name`.
  std::vector<std::string> reads, writes;
  int64_t bytes = 0;          ///< Read and written, each element once for each kernel.
  int64_t unfused_bytes = 0;  ///< What would be read and written if each surface op ran alone.
};

/// A value that goes through memory from one step to another.
struct BoundarySummary {
  std::string value;  ///< `%name`.
  TensorType type;
  std::string reason;
  Location location;
};

/// How one straight-line piece of a graph runs.
struct ExplainedPiece {
  /// Has one prim::FusionGroup or aten::matmul node for each step, in order.
  std::unique_ptr<Graph> grouped;
  std::vector<StepSummary> steps;
  std::vector<BoundarySummary> boundaries;
  int64_t scratch_bytes = 0;
};

/// Plans `graph` for `machine` without compiling it; with `wrt`, forward and backward together, with a
/// cotangent given for every floating result. There is one piece, unless the executor must run some control
/// flow: then the graph is run on the CPU, on copies of the arguments, and each piece that it met is given.
std::vector<ExplainedPiece> explain(const Graph& graph, const std::vector<Datum>& arguments,
                                    const Machine& machine, const Options& options = {},
                                    const std::optional<std::vector<int>>& wrt = {});

/// What a forward call hands to a separate backward call.
std::vector<Saved> saved_for_backward(const Graph& graph, const std::vector<Datum>& arguments,
                                      const std::vector<int>& wrt, const Options& options = {});

}  // namespace braze::detail
