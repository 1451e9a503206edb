#pragma once

#include <span>
#include <string_view>

namespace braze::detail {

class Graph;

/// A pass over a graph as it was written, which `braze opt --passes` runs by name.
struct NamedPass {
  std::string_view name;
  std::string_view description;  ///< One line.
  bool (*run)(Graph& graph);     ///< Returns whether the graph changed.
};

std::span<const NamedPass> named_passes();

}  // namespace braze::detail
