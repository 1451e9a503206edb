#pragma once

#include <optional>
#include <string>

#include "ir/graph/graph.h"

// What the specialiser needs to know about a graph's text to keep it in one piece, as a gradient needs,
// where the host would otherwise run a step of it.

namespace braze::detail {

/// The last node of the outermost block that needs to see all that ran before it: a gradient, or a question
/// whether a tensor requires one. A loop whose gradients are by tensors of their own trip does not. Null if
/// there is no such node.
const Node* last_node_with_history(const Graph& graph);

namespace kinds {
inline constexpr std::string_view raise = "prim::RaiseException";
}  // namespace kinds

/// The first node of `block` itself that raises an exception, or null.
const Node* raise_in(const Block& block);

/// A prim::If one of whose blocks raises an exception, or makes the next node raise one.
struct Assertion {
  const Node* raise;
  bool holds_if;        ///< The condition under which nothing is raised.
  std::string message;  ///< What the exception says, as far as that is a constant.
};

std::optional<Assertion> assertion_in(const Node& branch);

/// Whether a prim::If only computes the condition of assertions, as in `assert a or b`, and does nothing
/// else, so that both of its blocks may run.
bool only_decides_assertions(const Node& branch);

}  // namespace braze::detail
