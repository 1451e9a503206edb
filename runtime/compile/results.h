#pragma once

#include <braze/options.h>

#include "fuser/lower/functionalise.h"
#include "fuser/lower/specialise.h"
#include "ir/ops/builder/expr.h"

// Changes to what a functionalised graph gives.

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

}  // namespace braze::detail
