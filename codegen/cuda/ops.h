#pragma once

#include <string>
#include <vector>

#include "ir/base/scalar.h"
#include "ir/graph/primitive.h"

namespace braze::detail {
struct CustomOp;
}

namespace braze::detail::cuda {

/// The C type of an element. Halves are held as their bits.
std::string_view c_type(DType dtype);

/// An expression whose value is exactly `value` cast to `dtype`.
std::string literal(const Scalar& value, DType dtype);

/// `op` on operands of `dtype`, which are variables or literals. For `where`, `dtype` is that of the
/// choices. Not for `cast` and `check`.
std::string expression(Pointwise op, DType dtype, const std::vector<std::string>& operands);
/// Throws an Error if the op has no template.
std::string expression(const CustomOp& op, DType dtype, const std::vector<std::string>& operands);

/// `operand` cast as Scalar::to defines it.
std::string conversion(DType from, DType to, const std::string& operand);

}  // namespace braze::detail::cuda
