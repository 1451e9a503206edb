#pragma once

#include "fuser/lower/functionalise.h"
#include "runtime/compile/compile.h"

// The stage that differentiates.

namespace braze::detail {

/// Writes out, in primitives, the derivatives that the graph itself takes.
void expand_own_derivatives(Functional& pure, const Graph& specialised);

/// Adds the derivative's seeds to the inputs, and its values to the outputs. `cotangents` are as in
/// Signature. Gives the type of the seed for each result in reverse mode, or each of `wrt`; None where that
/// is zero.
std::vector<Type> add_derivative(Functional& pure, const DerivativeRequest& request,
                                 const std::optional<std::vector<Datum>>& cotangents);

}  // namespace braze::detail
