#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"
#include "ir/ops/table.h"

// Data for passes to reason with: real numbers, strings and lists, and tensors that have only a type.

namespace braze::detail {

/// A tensor of this type. Reading its elements throws an Error.
Datum stand_in(TensorType type);
/// Some number of this kind; nothing unless the kind is int, float or bool.
std::optional<Datum> stand_in_number(Kind kind);

/// What `value` holds when it is defined, if it is a constant or a list that is built of constants.
std::optional<Datum> constant_of(const SsaValue* value);
/// Whether two results of constant_of, or defaults of parameters, have the same kind and bits.
bool same_constant(const Datum& a, const Datum& b);

/// The outputs of `node`, which calls `overload`, for such data. Nothing if the call would fail, or needs a
/// tensor's elements.
std::optional<std::vector<Datum>> try_call(const Node& node, const Overload& overload,
                                           std::span<const Datum> arguments);

}  // namespace braze::detail
