#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/checks.h"

namespace braze::detail::test {

/// Parses a graph, in which %0, %1, %2, %minus, %yes and %no are constants.
std::unique_ptr<Graph> graph_of(std::string_view inputs, std::string_view body);

/// Small whole numbers of both signs, as the annotations say; 4 by 4 floats where they do not. Each number
/// is `number`. With `aliased`, tensors of one type are one tensor.
std::vector<Datum> arguments_for(const Graph& graph, bool aliased = false, int number = 1);

/// Throws unless the graphs do the same, with separate and with aliased arguments, and with flags on and off.
/// `after` is printed and read back first.
void assert_alike(const Graph& before, const Graph& after);

/// The kinds of the nodes that are `aten::` ops, without that prefix: "mul relu_".
std::string ops_of(Graph& graph);
/// What the guards say: "a:Float w:[4, -1]", with "+strides" where they fix those too.
std::string guards_of(const Graph& graph);

}  // namespace braze::detail::test
