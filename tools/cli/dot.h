#pragma once

#include <string>
#include <vector>

#include "runtime/compile/explain.h"

namespace braze::detail::cli {

/// A picture for Graphviz: a box of ops for each group, and a dashed edge wherever fusion stopped.
std::string to_dot(const std::vector<Explanation>& pieces);

}  // namespace braze::detail::cli
