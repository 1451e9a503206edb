#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace braze::detail {

/// The graph as text that parse_graph reads back, constants bit for bit.
std::string to_string(const Graph& graph);

/// The unique name, without the `%`, that each value has in that text.
ValueTable<std::string> value_names(const Graph& graph);

}  // namespace braze::detail
