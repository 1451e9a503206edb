#pragma once

#include <array>

#include "ir/ops/builder/math.h"
#include "ir/ops/registry.h"

// The layers of neural networks: their families of ops, one file each, and what those share.

namespace braze::detail {

/// Adds the others too.
void add_layers(Registry& table);
void add_attention(Registry& table);
void add_bins(Registry& table);
void add_convolutions(Registry& table);
void add_geometry(Registry& table);
void add_patches(Registry& table);
void add_pooling(Registry& table);
void add_recurrences(Registry& table);
void add_sampling(Registry& table);
void add_upsampling(Registry& table);

/// One value for each of `axes` spatial dimensions; a single one stands for all.
inline Shape for_each_axis(const Shape& values, int64_t axes, std::string_view name) {
  if (values.size() == 1) return Shape(axes, values[0]);
  if (std::ssize(values) != axes)
    fail("needs 1 or {} values for {}, but got {}", axes, name, to_string(values));
  return values;
}

/// A constant whose element at each row-major position is `element(position)`.
template <class Element>
Expr tabulate(Builder& builder, DType dtype, const Shape& sizes, const Element& element) {
  HostTensor table(dtype, sizes);
  for (int64_t i = 0, count = numel(sizes); i < count; ++i) table.set(i, element(i));
  return builder.literal(std::move(table));
}

/// One of the inputs that each result blends along an axis, shaped to broadcast.
struct Tap {
  Expr position;
  Expr weight;  ///< Absent if it is the only tap.
  Expr inside;  ///< False where the input counts as 0. Absent if it never does.
};

/// The weighted sum over every choice of one tap for each spatial axis of `x`. Halves come out as float if
/// there are weights.
Expr blend(Expr x, const std::vector<std::vector<Tap>>& axes);

/// Keys's cubic kernel at the four inputs around a point that is `t` past the second. `a` is its slope at 1.
template <class Real>
std::array<Real, 4> cubic_weights(Real t, float a = -0.75F) {
  const auto near = [&](Real distance) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; };
  const auto far = [&](Real distance) {
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

}  // namespace braze::detail
