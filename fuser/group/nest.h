#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <vector>

#include "ir/base/scalar.h"
#include "ir/base/shape.h"
#include "ir/graph/primitive.h"

namespace braze::detail {

struct CustomOp;

/// For the comparison of instructions, in which 0.0 and -0.0 differ and a NaN is itself.
template <std::same_as<Scalar> T>
bool operator==(const T& a, const T& b) {
  return a.identical(b);
}

/// The integers from `first` to `last`, both included.
struct Range {
  int64_t first, last;

  bool meets(const Range& other) const { return first <= other.last && other.first <= last; }
  bool is_below(int64_t limit) const { return first >= 0 && last < limit; }
};

/// `offset + sum(strides[a] * position[a])` over the axes of a nest. Any part may be negative.
struct Linear {
  int64_t offset = 0;
  Shape strides;

  void add(const Linear& other, int64_t times);
  /// The values that it takes over axes of these sizes.
  Range range(const Shape& sizes) const;
  /// How many points those of the axes have that it moves along.
  int64_t points(const Shape& sizes) const;
  bool operator==(const Linear&) const = default;
};

/// A term of a position that comes from data: `stride` times the value of an i64 instruction. Wherever the
/// position is used, that value is at least 0 and below `limit`.
struct Indirect {
  int index;
  int64_t stride, limit;

  bool operator==(const Indirect&) const = default;
};

/// An instruction's position, called `at` here, is its `at` plus its `indirect` terms.
enum class Code : uint8_t {
  constant,  ///< `value`.
  scalar,    ///< Scalar argument number `slot`.
  index,     ///< The i64 `at`.
  within,    ///< The bool `0 <= at && at < limit`.
  load,    ///< Element `at` of buffer `slot`. Where `mask` is false no memory is touched, and the value is 0.
  apply,   ///< `op` on the operands. Never Pointwise::check.
  fault,   ///< No value. Where the bool operand is true, raises the code in the i32 scalar argument `slot`.
  reduce,  ///< `reduction` of the operand over all inner axes.
  scan,    ///< The second operand, which has no inner axes, plus the first at all inner points up to this.
  store,   ///< No value. Writes the operand to element `at` of buffer `slot`.
};

/// One step of a nest's body, in SSA form: operands are positions of earlier instructions.
struct Instr {
  Code code = Code::constant;
  DType dtype = DType::f32;  ///< Of the result; for a store, of the element.
  Pointwise op{};
  Reduction reduction{};
  std::vector<int> operands;
  int mask = -1;  ///< A bool instruction, or -1.
  int slot = -1;
  Linear at;
  int64_t limit = 0;
  Scalar value;
  std::string name;  ///< The graph's name for the value, if any. Not to be trusted as an identifier.
  /// For Pointwise::custom, whose first operand is the i64 address of its HostCall.
  const CustomOp* custom = nullptr;
  std::vector<Indirect> indirect;
  /// A store that joins its operand to its element by `op`, which is add or maximum. On a GPU it is atomic.
  bool accumulates = false;
  /// A store that happens at every inner point in turn, though some may hit one element.
  bool scatters = false;

  bool operator==(const Instr&) const = default;
  /// The values that its position can take over axes of these sizes.
  Range reach(const Shape& sizes) const;
  bool is(Pointwise wanted) const { return code == Code::apply && op == wanted; }
  /// Whether it happens at every point, and its position follows from the axes alone.
  bool is_direct() const { return mask < 0 && indirect.empty(); }
  bool is_effect() const { return code == Code::store || code == Code::fault; }
  bool is_access() const { return code == Code::load || code == Code::store; }
  bool has_position() const { return is_access() || code == Code::index || code == Code::within; }
};

inline Instr constant_instr(Scalar value, DType dtype) {
  return {.code = Code::constant, .dtype = dtype, .value = value.to(dtype)};
}

/// Visits the position of each instruction that `instr` uses.
template <class MaybeConstInstr, class Visit>
void for_each_use(MaybeConstInstr& instr, Visit visit) {
  for (auto& operand : instr.operands) visit(operand);
  if (instr.mask >= 0) visit(instr.mask);
  for (auto& term : instr.indirect) visit(term.index);
}

/// A fused group as loops: for each point of the outer axes, the body runs over the inner axes.
///
/// A store with a stride along an inner axis happens at every point; any other, once for each outer point.
/// No two stores hit one element, unless they scatter or accumulate. A buffer that is both loaded and stored
/// is loaded, where it is stored to, only by the point that stores it; so within a point every load must
/// precede every store.
///
/// A nest with a scan or a scatter has no reduction, and its inner points run in row-major order. No scan
/// depends on another. Stores that scatter come last, and differ only in their offsets and operands.
struct Nest {
  Shape sizes;    ///< Of the axes, outer ones first. None is 0.
  int outer = 0;  ///< How many axes are outer.
  std::vector<Instr> body;
  /// If not 0, the nest has one outer axis, whose points form bands of this many, and one inner axis. A store
  /// that accumulates then sums its operand over the rows of a band, and writes that sum once. Its stride
  /// along the outer axis is that of the bands, and is a multiple of `band_padding`; it may write anything to
  /// the padding.
  int64_t band_rows = 0;

  bool has(Code code) const { return std::ranges::count(body, code, &Instr::code) > 0; }
  /// The positions of all instructions.
  std::vector<int> whole_body() const;
  /// The members of `positions` whose instructions pass `test`.
  template <class Test>
  std::vector<int> select(std::vector<int> positions, Test test) const {
    std::erase_if(positions, [&](int i) { return !test(body[i]); });
    return positions;
  }
  bool operator==(const Nest&) const = default;
};

inline constexpr int64_t band_padding = 16;
/// The longest row along memory that one kernel sweeps several times.
inline constexpr int64_t longest_swept_row = 32768;

/// Drops every instruction that is neither `wanted` nor needed by one that is.
void keep_only(Nest& nest, std::vector<bool> wanted);
/// Drops all but the effects from position `first` on, and what they need.
void keep_effects(Nest& nest, size_t first = 0);

/// The position of `item` in `slots`, to which it is added if it is new.
template <class T>
int slot_for(std::vector<T>& slots, const std::type_identity_t<T>& item) {
  const auto slot = std::find(slots.begin(), slots.end(), item) - slots.begin();
  if (slot == std::ssize(slots)) slots.push_back(item);
  return static_cast<int>(slot);
}

}  // namespace braze::detail
