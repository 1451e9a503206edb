#pragma once

#include <string>

#include "ir/base/host_tensor.h"
#include "ir/text/scanner.h"

namespace braze::detail {

/// Takes a tensor constant: `{1, 2}`, in row-major order, or the table that PyTorch prints for a small
/// tensor. A trailer such as `[ CPUFloatType{2} ]` gives the dtype and sizes, or else the annotation does.
HostTensor parse_tensor_literal(Scanner& scanner, const Type& annotation);

/// `{1, 2}`, with a trailer only if `annotation` does not give the tensor's dtype and sizes.
std::string tensor_literal_text(const HostTensor& tensor, const Type& annotation);

}  // namespace braze::detail
