#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/ops/builder/expr.h"

// Elementwise ops that a program defines for itself. Graphs hold them by name, as
// `braze::custom(%x, ..., %name)`, so a saved graph runs in any process that defines them too.

namespace braze::detail {

struct CustomOp {
  std::string name;
  int arity = 1;  ///< From 1 to 8.
  /// A CUDA C expression, in which `$<0>` is the first operand, `$T` is float or double, and `$f` is the
  /// suffix of float functions and literals. Without one the op runs only on the CPU.
  std::string cuda;
  /// The op on the CPU, given its operands. Kernels call these from any thread, and also for padding whose
  /// results they drop, so they must be pure. An exception gives NaN. If only f64 is set, it serves both.
  std::function<float(const float*)> f32;
  std::function<double(const double*)> f64;
  /// The result's derivative by each operand; an absent Expr is zero. Without it, gradients are an Error.
  std::function<std::vector<Expr>(std::vector<Expr> operands, Expr result)> partials;
};

/// Registers an op for the rest of the process. Throws an Error if it is malformed or its name is taken.
const CustomOp& define_custom(CustomOp op);
/// Throws an Error that says what to do if no op has this name.
const CustomOp& find_custom(const std::string& name);
/// The op of a Pointwise::custom node.
const CustomOp& custom_of(const Node& node);

/// The operands broadcast, and promote to a floating dtype.
Expr apply_custom(const CustomOp& op, const std::vector<Expr>& operands);

/// What a CPU kernel is given for a custom op. It calls `run(this, values)` with the operands in `values`,
/// and finds the result in the first of them.
struct HostCall {
  void (*run)(const HostCall*, void* values) noexcept;
  const CustomOp* op;
};

/// For the node's op and dtype. Throws a located Error if the op has no host function for that.
const HostCall& host_call(const Node& node);

}  // namespace braze::detail
