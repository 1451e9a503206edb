#pragma once

#include <memory>
#include <optional>
#include <string>

#include "formats/export/values.h"

// What an exported program records about a node, besides its op and its arguments.

namespace braze::detail::torch {

/// `model.py:21` for the innermost frame of the node's Python stack trace, or null.
std::shared_ptr<const std::string> origin_of(const Json& node);

/// The floating dtype that `graph` records for the node's first result, unless the node merely keeps that of
/// its operands, or makes float32 from no floats. Such a dtype may come from a setting of the exporting
/// process: the default dtype, or autocast.
std::optional<DType> chosen_dtype(const Json& graph, const Json& node);

/// The default dtype that `graph` was exported under, if some node shows it by making floats from no floats
/// without being told their dtype. It is float32 if they disagree.
std::optional<DType> revealed_default_dtype(const Json& graph);

}  // namespace braze::detail::torch
