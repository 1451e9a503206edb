#pragma once

#include <cstdio>
#include <cstdlib>

#include "ir/ops/verifier.h"
#include "ir/text/printer.h"

namespace braze::detail {

/// Whether the environment variable BRAZE_DUMP is set.
inline bool is_dumping() {
  static const bool wanted = std::getenv("BRAZE_DUMP") != nullptr;
  return wanted;
}

/// Prints a stage's graph to standard error and verifies it, if is_dumping().
inline void dump(std::string_view stage, const Graph& graph) {
  if (!is_dumping()) return;
  fmt::print(stderr, "# after {}\n{}\n", stage, to_string(graph));
  verify(graph);
}

}  // namespace braze::detail
