#pragma once

#include <optional>
#include <vector>

#include "fuser/group/nest.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// Which element of a tensor each point of a space wants: one Linear for each dimension.
using Index = std::vector<Linear>;

enum class Role : uint8_t {
  outer,
  inner,     ///< Reductions run along it.
  unrolled,  ///< It chooses among the pieces of a cat, and the body is written out once for each value.
  indirect,  ///< No loop runs along it: its position is the value of a gather's index.
};

/// Where the position along an indirect axis comes from.
struct Lookup {
  int instance = -1;    ///< Of the group.
  int index = -1;       ///< That instance's.
  bool masked = false;  ///< Whether it has a mask, outside which its value may be anything.
};

/// The loops of a group under construction, and the indices that are expressed in them.
///
/// Every index stays affine: where a reshape would need a division, an axis is split in two instead.
/// Splitting rewrites the stored indices, which is why callers hold their numbers and not references.
class Space {
 public:
  const Shape& sizes() const { return sizes_; }
  Role role(size_t axis) const { return roles_[axis]; }
  /// The axes of one role, as bits.
  uint64_t axes(Role role) const;
  void set_roles(uint64_t axes, Role role);
  /// The number of points that a set of axes spans.
  int64_t points(uint64_t axes) const;

  const Index& operator[](int index) const { return indices_[index]; }
  /// The loops that an index varies along, directly or through indirect axes.
  uint64_t axes_of(int index) const;
  bool is_indirect(int index) const { return (mentioned(index) & axes(Role::indirect)) != 0; }
  const Lookup& lookup(size_t axis) const { return lookups_[axis]; }
  Linear zero() const { return {0, Shape(sizes_.size(), 0)}; }

  /// The number of `index`, taken as it is.
  int intern(const Index& index);
  /// The number of an index into a tensor of `sizes`, which is 0 along every dimension of size 1.
  int intern(Index index, const Shape& sizes);

  /// Adds an axis for each of `dims` of a tensor, in the order of its memory, and gives `index` with those
  /// dimensions running along them.
  int add_axes(const TensorType& type, Shape dims, Role role, Index index);

  /// `index` with dimension `dim`, which has `size` elements, at the position that `lookup` gives.
  int look_up(int index, int64_t dim, int64_t size, const Lookup& lookup);

  /// Has a loop run the other way.
  void reverse(size_t axis);

  bool is_in_bounds(int index, const Shape& sizes) const;
  /// Whether the points of the axes that `index` uses are paired with the elements of a tensor of `sizes`.
  bool is_one_to_one(int index, const Shape& sizes) const;
  /// Whether a store at `index` would write each element of a tensor of `sizes` exactly once.
  bool covers(int index, const Shape& sizes) const;

  /// The index into an operand of sizes `from` that is broadcast to the tensor which `index` is for.
  int broadcast(int index, const Shape& from, const Shape& to);
  /// The index into the operand of a view or flip; nothing for a reshape that cannot be kept affine.
  std::optional<int> through(const Node& view, int index);
  /// The index into a reduction's operand, with `dims` running along the axes `along`, which span as many
  /// points as those dimensions do.
  std::optional<int> spread(int index, const TensorType& operand, const Shape& dims, uint64_t along);
  /// Dimension `dim` of `index` divided by `length`: an index of two dimensions, quotient and remainder.
  std::optional<int> divide(int index, int64_t dim, int64_t length);

 private:
  uint64_t mentioned(int index) const;
  void add_axis(int64_t size, Role role);
  void split(size_t axis, int64_t low_size);
  /// The digits of a one-dimensional stored index in the mixed radix `sizes`. May split axes.
  std::optional<Index> unflatten(int flat, const Shape& sizes);
  std::optional<int> through_reshape(int index, const Shape& from, const Shape& to);

  Shape sizes_;
  std::vector<Role> roles_;
  std::vector<Lookup> lookups_;  ///< For each axis.
  std::vector<Index> indices_;
};

}  // namespace braze::detail
