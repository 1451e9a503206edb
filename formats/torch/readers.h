#pragma once

#include <memory>

#include "formats/torch/zip.h"

namespace braze::detail::torch {

/// What torch.jit.save writes.
std::unique_ptr<Archive> read_script(const std::shared_ptr<Zip>& zip);
/// What torch.export.save writes.
std::unique_ptr<Archive> read_export(const std::shared_ptr<Zip>& zip);

/// Adds the input through which a method reads `member`. Its argument_name is the member's name, behind
/// `self.` if one of the method's own arguments has that.
SsaValue* add_member_input(Graph& graph, const Member& member, Type type);

}  // namespace braze::detail::torch
