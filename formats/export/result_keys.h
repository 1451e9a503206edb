#pragma once

#include <string>
#include <vector>

#include "formats/export/values.h"

namespace braze::detail::torch {

/// Method::result_keys for an exported program. Throws an Error, or one of the JSON library's, if the
/// program's description of its results is malformed.
std::vector<std::string> result_keys(const Json& program);

}  // namespace braze::detail::torch
