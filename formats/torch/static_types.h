#pragma once

#include "ir/ops/table.h"

// What is known of a value's type while an archive's code is read. Kind::unknown is really unknown here.

namespace braze::detail::torch {

/// A list of (key, value) tuples, marked so that subscripts can tell.
Type dict_of(Type key, Type value);
bool is_dict(const Type& type);
/// The type of a list's elements, or what an optional holds; unknown if that is not known.
Type element_of(const Type& type);

/// A type that covers both.
Type unify(const Type& a, const Type& b);

/// The type of each result of a call.
Type result_type(const OpRow& row, std::span<const Type> arguments);

}  // namespace braze::detail::torch
