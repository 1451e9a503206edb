#pragma once

#include "fuser/lower/functionalise.h"
#include "runtime/compile/compile.h"

// Changes to what a functionalised graph gives, its derivatives included.

namespace braze::detail {

/// Drops the outputs and the write-backs.
void forget_results(Functional& pure);

/// Adds `value` to the outputs of its graph, with memory of its own.
void add_own_output(Expr value);

/// Leaves only what computes the first result, which answers `question`. The whole graph runs later, so this
/// must neither write nor draw random numbers: it throws `question` if it would have to draw some.
void keep_only_answer(Functional& pure, const NeedsExecutor& question);

/// Makes the graph one that can be run in order and differentiated, and simplifies it if given options. It is
/// then no longer fit to be fused without being compiled again.
void make_standalone(Functional& pure, const Options* simplified_with);

/// Writes out, in primitives, the derivatives that the graph itself takes.
void expand_own_derivatives(Functional& pure, const Graph& specialised);

/// Adds the derivative's seeds to the inputs, and its values to the outputs. `cotangents` are as in
/// Signature. Gives the type of the seed for each result in reverse mode, or each of `wrt`; None where that
/// is zero.
std::vector<Type> add_derivative(Functional& pure, const DerivativeRequest& request,
                                 const std::optional<std::vector<Datum>>& cotangents);

}  // namespace braze::detail
