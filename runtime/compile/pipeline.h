#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/base/datum.h"
#include "ir/graph/graph.h"
#include "runtime/exec/options.h"

// Graphs that people print or save. Each takes flatten(arguments) as its inputs and returns flattened
// results, and starts with guards for what it relied on. Of a tensor argument only the type matters, unless
// it is used as a number. Control flow that depends on data cannot be written out flat, and gets a located
// Error.

namespace braze::detail {

enum class Stage { specialise, decompose, functionalise, simplify, fuse };

struct StageName {
  Stage stage;
  std::string_view name, description;
};

/// In the order that they run.
std::span<const StageName> stages();

/// `graph` after the pipeline's stages up to and including `last`.
std::unique_ptr<Graph> lower_through(Stage last, const Graph& graph, const std::vector<Datum>& arguments,
                                     const Options& options = {});

/// The backward graph. After the inputs it takes `grad_outN` for each result N in `of` (every floating
/// result if that is empty), and it returns the gradient for each of `wrt`, which are positions in
/// flatten(arguments). It writes to none of its inputs.
std::unique_ptr<Graph> backward_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                      const std::vector<int>& wrt, const std::vector<int>& of = {},
                                      const Options& options = {});

/// The forward-mode graph. After the inputs it takes `tangent_NAME` for each of `wrt`, and it returns the
/// tangent of each result in `of` (every floating result if that is empty).
std::unique_ptr<Graph> tangent_graph(const Graph& graph, const std::vector<Datum>& arguments,
                                     const std::vector<int>& wrt, const std::vector<int>& of = {},
                                     const Options& options = {});

}  // namespace braze::detail
