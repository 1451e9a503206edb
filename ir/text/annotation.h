#pragma once

#include "ir/base/type.h"
#include "ir/text/scanner.h"

namespace braze::detail {

/// Takes a type as any version of PyTorch prints it, or as Python annotates it (`List[int]`).
/// A tensor of a dtype that braze lacks is a plain `Tensor`; dictionaries and classes are opaque.
Type parse_type(Scanner& scanner);

}  // namespace braze::detail
