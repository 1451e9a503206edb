#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/base/scalar.h"

namespace braze::detail {

/// Elementwise primitives. In canonical form every operand is a tensor of one dtype that the row accepts,
/// operands broadcast against each other, and halves occur only in `cast`, `where` and `check`.
enum class Pointwise : uint8_t {
#define ROW(op, ...) op,
#include "ir/graph/pointwise_rows.def"
#undef ROW
};

/// How an elementwise op picks its dtype.
enum class Promotion : uint8_t {
  common,    ///< PyTorch's result_type of the operands.
  floating,  ///< The same, but integers and bools take the default dtype.
  compare,   ///< The operands meet in the common dtype; the result is bool.
  special,   ///< where, cast, custom and check.
};

/// The kinds of dtype that a primitive accepts, as bits.
enum Domain : uint8_t { bools = 1, integers = 2, floats = 4, numbers = 6, anything = 7 };

/// What a primitive does to one element, for the reference evaluator. Each is null where the primitive does
/// not take such operands.
struct Meaning {
  double (*unary)(double) = nullptr;
  double (*binary)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t) = nullptr;  ///< A unary primitive ignores the second argument.
};

struct PointwiseRow {
  Pointwise op;
  std::string_view name;  ///< In graph text.
  int arity;              ///< Tensor operands.
  Promotion promotion;
  int domain;
  int cost;  ///< Roughly, vector instructions.
  Meaning meaning;

  bool accepts(DType dtype) const;
  /// The name without its namespace.
  std::string_view stem() const { return name.substr(name.rfind(':') + 1); }
};

std::span<const PointwiseRow> pointwise_rows();
const PointwiseRow& row(Pointwise op);

/// Reductions take f32, f64, i32 or i64 and give the same. amax and amin are NaN if any element is.
enum class Reduction : uint8_t { sum, prod, amax, amin };

std::string_view name_of(Reduction reduction);
/// The op that joins two partial results.
Pointwise combiner(Reduction reduction);
/// The value that changes no partial result.
Scalar identity(Reduction reduction, DType dtype);

/// What a node of a lowered graph is. Its tensor operands come first, then constant arguments (after `;`).
enum class Prim : uint8_t {
  none,        ///< Not a primitive: a surface op, or arithmetic on host numbers.
  literal,     ///< (): a tensor constant. Never written to.
  number,      ///< (; host number): a 0-dim bool, i64 or f64 tensor that holds it.
  random_key,  ///< (): a 0-dim i64 that differs at every execution. Never merged or dropped.
  iota,        ///< (; n): the i64 values 0 to n - 1.
  pointwise,
  reduce,  ///< (x; sorted dims, keepdim = true).
  matmul,  ///< (a, b): floating, both of rank 2, or of rank 3 with equal batch sizes.
  scan,    ///< (x; dim): running sums that include each element, in the dtypes that reductions take.
  /// (x, weight; stride, padding, dilation, transposed, output_padding, groups): floating, as
  /// aten::convolution without its bias.
  convolution,
  // Views: the result shares its operand's memory.
  permute,   ///< (x; dims).
  reshape,   ///< (x; sizes).
  expand,    ///< (x; sizes).
  slice,     ///< (x; dim, start, end, step), within bounds, with step > 0.
  diagonal,  ///< (x; 0, -2, -1): the diagonals of the square matrices in the last two dimensions.
  unfold,    ///< (x; dim, size, step): windows along `dim`, each in a new last dimension. They may overlap.
  detach,    ///< (x): x, through which no gradient flows.
  // Data movement into new memory.
  flip,           ///< (x; dims).
  cat,            ///< (pieces...; dim).
  clone,          ///< (x), with the strides that its type gives.
  with_gradient,  ///< (value, surrogate) of one type: the value, whose gradient goes to the surrogate alone.
  // Indexing. There is one index for each of the sorted `dims`: an i64 tensor of the rank of `x`, whose
  // elements are all in range. At point p, the element of `x` that is meant is p with p[dims[k]] replaced by
  // index k's element at p. The indices broadcast against each other, and outside `dims` against `x`.
  gather,       ///< (x, indices...; dims): the elements that are meant.
  scatter,      ///< (x, source, indices...; dims): x with source's elements there. Of several, the last wins.
  scatter_add,  ///< The same, but every one is added.
  // Memory.
  copy,   ///< (destination, source) of one dtype and shape: the only write. Gives the destination.
  empty,  ///< (; sizes, dtype): memory for copies to fill. Only the fuser makes it.
};

constexpr bool is_view(Prim prim) { return prim >= Prim::permute && prim <= Prim::detach; }

/// The primitive's name in graph text; not for `none`, `pointwise` and `reduce`.
std::string_view name_of(Prim prim);

}  // namespace braze::detail
