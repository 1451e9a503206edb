#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

namespace braze::detail {

/// Reads a graph in TorchScript's text, in any encoding that editors save. `name` is for errors.
/// Ops are not looked up here: an unknown op is an error only if it is reached.
std::unique_ptr<Graph> parse_graph(std::string_view bytes, std::string name = "<text>");

}  // namespace braze::detail
