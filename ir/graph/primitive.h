#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/base/scalar.h"

namespace braze::detail {

/// An op's name without its namespace.
constexpr std::string_view stem_of(std::string_view name) { return name.substr(name.rfind(':') + 1); }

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
  floating,  ///< The common dtype if that is floating, and else the default dtype.
  compare,   ///< The operands meet in the common dtype; the result is bool.
  special,   ///< where, cast, custom and check.
};

/// The kinds of dtype that a primitive accepts, as bits.
enum Domain : uint8_t { bools = 1, integers = 2, floats = 4, numbers = 6, anything = 7 };

constexpr Domain domain_of(DType dtype) {
  return is_floating(dtype) ? floats : is_integer(dtype) ? integers : bools;
}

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

  bool accepts(DType dtype) const { return domain & domain_of(dtype); }
  std::string_view stem() const { return stem_of(name); }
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

/// What a node of a lowered graph is.
enum class Prim : uint8_t {
#define ROW(prim, ...) prim,
#include "ir/graph/primitive_rows.def"
#undef ROW
};

/// How a primitive's result comes about.
enum class Category : uint8_t {
  none,
  source,        ///< From no tensor.
  view,          ///< It shares its operand's memory.
  duplicate,     ///< Its first operand's elements, in new memory.
  movement,      ///< Its operands' elements at other positions, in new memory.
  pointwise,     ///< From one element of each operand.
  sweep,         ///< From all the elements of a row.
  scatter,       ///< By writing to parts of its first operand.
  library_call,  ///< From a library, which reads the operands in memory.
  memory,        ///< It is memory that is written to.
};

struct PrimTraits {
  std::string_view name;  ///< In graph text. Empty where a Pointwise or a Reduction has the name.
  Category category;
  bool has_effect = false;  ///< Never merged, repeated or dropped.

  /// Whether any one element of the result can be had without computing many others.
  constexpr bool is_local() const { return category >= Category::source && category <= Category::pointwise; }
  /// Whether a kernel computes it from tensors, and can store it at any strides.
  constexpr bool is_computed() const {
    return category >= Category::duplicate && category <= Category::sweep;
  }
};

inline constexpr PrimTraits primitive_rows[] = {
#define ROW(prim, name, ...) {name, Category::__VA_ARGS__},
#include "ir/graph/primitive_rows.def"
#undef ROW
};

constexpr const PrimTraits& traits(Prim prim) { return primitive_rows[static_cast<size_t>(prim)]; }
constexpr bool is_view(Prim prim) { return traits(prim).category == Category::view; }
constexpr bool is_sweep(Prim prim) { return traits(prim).category == Category::sweep; }
constexpr bool is_scatter(Prim prim) { return traits(prim).category == Category::scatter; }
constexpr bool is_library_call(Prim prim) { return traits(prim).category == Category::library_call; }

}  // namespace braze::detail
