#pragma once

#include <optional>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// What `value` holds when it is defined, if it is a constant or a list that is built of constants.
/// A tensor is a Symbol.
std::optional<Datum> constant_of(const SsaValue* value);
/// Whether two results of constant_of, or defaults of parameters, have the same kind and bits.
bool same_constant(const Datum& a, const Datum& b);

}  // namespace braze::detail
