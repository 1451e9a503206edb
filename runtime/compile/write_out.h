#pragma once

#include <memory>
#include <vector>

#include "runtime/compile/compile.h"

// Graphs that people print or save. Each takes flatten(arguments) as its inputs and returns flattened
// results, and starts with guards for what it relied on. Of a tensor argument only the type matters, unless
// it is used as a number. Control flow that depends on data cannot be written out flat, and gets a located
// Error.

namespace braze::detail {

/// `graph` after the pipeline's stages up to and including `last`.
std::unique_ptr<Graph> lower_through(Stage last, const Graph& graph, const std::vector<Datum>& arguments,
                                     const Options& options = {}, Purpose purpose = Purpose::run);

/// The derivative alone. After the inputs it takes its seeds (see Signature), and it writes to nothing.
std::unique_ptr<Graph> derivative_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                        DerivativeRequest derivative, const Options& options = {});

/// `graph` itself, unless it has nodes of ir/graph/derivative_node.h, which only compile() can take: then the
/// whole of it in primitives.
std::shared_ptr<const Graph> without_derivatives(std::shared_ptr<const Graph> graph,
                                                 const std::vector<Datum>& arguments, const Options& options);

}  // namespace braze::detail
