#pragma once

#include <vector>

#include "formats/torchscript/module_tree.h"

namespace braze::detail::torch {

/// Whether a member is a constant of one element. Traced code does its arithmetic on sizes and Python numbers
/// with those, but a tensor that it keeps from call to call may be one too.
bool may_be_literal(const Member& member);

/// Takes each such constant that `methods` read and never change out of `members`, and makes its field in
/// `objects` a literal.
void make_literals(const std::vector<Method>& methods, std::vector<Object>& objects,
                   std::vector<Member>& members);

}  // namespace braze::detail::torch
