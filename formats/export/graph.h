#pragma once

#include <string>
#include <vector>

#include "formats/archive.h"
#include "formats/export/schema.h"

namespace braze::detail::torch {

/// The `forward` of an exported program. Its nodes are located in a listing that goes by `name`, with one
/// line for each of the program's nodes.
Method convert_program(const Json& program, const std::vector<Member>& members, const std::string& name);

}  // namespace braze::detail::torch
