#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace braze::detail {

/// Sizes, strides in elements, or a list of dimensions.
using Shape = std::vector<int64_t>;

inline constexpr int max_rank = 64;

/// For a positive divisor; ceil_div also needs a dividend that is not negative.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The product of `sizes`, which check_sizes has accepted.
int64_t numel(const Shape& sizes);
/// Throws an Error for a negative size, a rank above max_rank, or 2^56 elements or more.
void check_sizes(const Shape& sizes);
/// `[2, 3]`.
std::string to_string(const Shape& shape);

/// Maps a dimension that may count from the end into [0, rank), or throws an Error.
/// Rank 0 accepts 0 and -1, as in PyTorch.
int64_t wrap_dim(int64_t dim, int64_t rank);
/// Wraps each dimension and refuses repeats. The order is kept.
Shape wrap_dims(const Shape& dims, int64_t rank);
/// 0, 1, ..., rank - 1.
Shape all_dims(int64_t rank);
Shape inverse_permutation(const Shape& order);
/// The result's element i is `values[order[i]]`.
Shape permuted(const Shape& values, const Shape& order);

/// The sizes that `a` and `b` broadcast to, if they do.
std::optional<Shape> broadcast_sizes(const Shape& a, const Shape& b);

Shape contiguous_strides(const Shape& sizes);
bool is_contiguous(const Shape& sizes, const Shape& strides);
/// Whether the elements fill their memory with no gap and no overlap, in some order of dimensions.
bool is_dense(const Shape& sizes, const Shape& strides);
/// False only if it is certain that no two elements share an address.
bool may_overlap_itself(const Shape& sizes, const Shape& strides);
/// Whether two elements do share an address. Where strides interleave, it visits every element.
bool overlaps_itself(const Shape& sizes, const Shape& strides);
/// The number of elements from the first to just past the last; strides are never negative.
int64_t extent(const Shape& sizes, const Shape& strides);

/// The strides that eager PyTorch gives the result of an elementwise op: dense, with dimensions ordered as
/// in the operands, earlier ones first. Each operand's strides are already broadcast to `sizes`.
Shape strides_like(const Shape& sizes, const std::vector<Shape>& operand_strides);
/// The strides of a tensor seen at the broadcast sizes `to`.
Shape broadcast_strides(const Shape& sizes, const Shape& strides, const Shape& to);
/// The strides that show the same memory at the sizes `to`, if there are any.
std::optional<Shape> view_strides(const Shape& sizes, const Shape& strides, const Shape& to);

}  // namespace braze::detail
