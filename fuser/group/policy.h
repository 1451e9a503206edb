#pragma once

// What is worth fusing. These rules decide launches and traffic, never whether a result is right.

#include <array>
#include <span>
#include <string_view>

#include "fuser/group/space.h"

namespace braze::detail {

/// What it would take to compute a value from the nearest values that are in memory or are reductions.
struct Estimate {
  static constexpr size_t most_leaves = 8;

  int cost = 0;       ///< Shared work is counted once for each path, so this is an upper bound.
  double share = 0;   ///< The cost with shared work divided among its users, so shares can be added up.
  size_t leaves = 0;  ///< Up to most_leaves + 1, which stands for more.
  std::array<const SsaValue*, most_leaves> leaf{};
  const Node* reduction = nullptr;  ///< One of the reductions among the leaves.
};

/// The estimate for each tensor of a lowered graph.
ValueTable<Estimate> estimate(const Graph& graph);

/// The lengths beyond `longest_swept_row` of the rows along which exponentials are summed after another
/// reduction.
Shape long_softmax_rows(const Graph& graph, const ValueTable<Estimate>& estimates);

/// Marks the reductions across memory that end a computation, such as the gradient of a bias, and all that
/// follows from them. They are best run last: rows cannot be reduced in their kernels, so anywhere else they
/// would cut in two the row kernel that feeds them.
ValueTable<bool> closing_reductions(const Graph& graph);

/// Why a value goes through memory.
namespace reason {
inline constexpr std::string_view
    product_reads = "a library call reads it from memory",
    product_writes = "a library call writes it", scattered = "a scatter writes to parts of it",
    scan = "the kernel that uses this running sum has other loops, or does not visit each element once",
    assembled = "it is a cat of many pieces, each of which is stored in place",
    reshaped = "a reshape reads it in an order that no loop over its elements gives",
    full = "the kernel that uses it has reached the limit on parameters or length",
    repeated = "its elements are read many times over, and it is too costly to recompute",
    shared = "several kernels use it, and storing it moves fewer bytes than recomputing it",
    reduction =
        "the kernel that uses this reduction has other loops, or its rows are too long to sweep twice",
    result = "it is a result, and the kernel that uses it does not visit each element once",
    checked = "every index is checked, and no kernel that uses these visits them all",
    overwritten = "it replaces an argument that is still to be read", unfused = "fusion is switched off";
}  // namespace reason

/// Whether computing `node` at each of `indices` of a space repeats more work than storing it would cost.
bool repeats_too_much(const Node& node, const Estimate& estimate, const Space& space,
                      std::span<const int> indices);

/// Whether several kernels that use a value should each compute it.
bool is_worth_recomputing(const SsaValue* value, const Estimate& estimate);

/// Tensors with one frame can be stored side by side: equal sizes, apart from 1s, in one order in memory.
Shape frame_of(const TensorType& type);

/// The work that a group has taken on through its stores, before the sweep has reached that work.
class ExpectedWork {
 public:
  /// Whether the group can also take the store of an unrelated value.
  bool allow(const Estimate& estimate) const;
  void add(const Estimate& estimate);

 private:
  const Node* reduction_ = nullptr;
  int64_t accesses_ = 0;
  double cost_ = 0;
};

}  // namespace braze::detail
