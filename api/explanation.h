#pragma once

#include "api/access.h"
#include "runtime/compile/explain.h"

namespace braze::detail {

/// `512 B`, `1.5 MiB`.
std::string byte_size(int64_t bytes);
/// A picture for Graphviz: a box of ops for each group, and a dashed edge wherever fusion stopped.
std::string to_dot(const std::vector<Explanation>& pieces);

struct api::ExplanationState {
  DeviceKind kind;
  std::vector<detail::Explanation> pieces;  ///< One for each straight piece between control flow.
  // The call, from which a report works out what a separate backward call would need:
  std::shared_ptr<const detail::Graph> graph;
  std::vector<Datum> arguments;
  std::vector<int> wrt;
  detail::Options options;
};

}  // namespace braze::detail
