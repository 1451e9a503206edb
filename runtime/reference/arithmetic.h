#pragma once

#include <optional>

#include "ir/ops/builder/convolution.h"
#include "runtime/reference/elements.h"

// Arithmetic in double and int64; the caller rounds or wraps the results to their dtype. A double has more
// than twice a float's precision, so float sums, products, quotients and roots come out correctly rounded.

namespace braze::detail::reference {

/// `op` on operands of equal length, the first of which came from `dtype`. Nothing if that is a fault.
std::optional<Elements> compute(Pointwise op, DType dtype, std::vector<Elements> operands);

/// Reduces each of `rows` runs of `length` elements.
Elements reduce_rows(Reduction reduction, const Elements& elements, int64_t rows, int64_t length);

/// `batch` products of row-major matrices, m x k by k x n.
Reals multiply(const Reals& a, const Reals& b, int64_t batch, int64_t m, int64_t k, int64_t n);

/// The elements of the convolution of two host tensors, which has the sizes `result`.
Reals convolve(const Tensor& x, const Tensor& weight, const ConvolutionShape& shape, const Shape& result);

// The indexing primitives and the scan add in row-major order. An index out of range throws an Error at the
// node.
Elements gathered(const Node& node, std::span<const Tensor> operands);
Elements scattered(const Node& node, std::span<const Tensor> operands);
Elements running_sums(const Tensor& x, int64_t dim);

}  // namespace braze::detail::reference
