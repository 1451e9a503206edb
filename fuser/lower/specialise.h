#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fuser/lower/constant_folder.h"
#include "fuser/lower/nesting.h"
#include "ir/base/datum.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// The graph cannot be written out as straight-line code for these arguments. what() says why, and where.
class NeedsExecutor : public Error {
 public:
  NeedsExecutor(std::string reason, Location location, const Node* node)
      : Error(std::move(reason), std::move(location)), node(node) {}

  /// The node of the outermost block that the executor must run itself; null for the first that writes.
  const Node* node;
  std::vector<int> values_read;  ///< As in Specialised, up to that point.
};

namespace kinds {
/// In a specialised graph: the number in a 0-dim tensor, for tensor ops alone, so it need not reach the host.
inline constexpr std::string_view item = "aten::item";
}  // namespace kinds

/// Who will use a specialised graph, which decides how far the specialiser goes to keep it in one piece.
enum class Purpose {
  run,        ///< Only up to the graph's own last gradient. The executor runs what is in the way after that.
  write_out,  ///< All the way, to become part of another graph.
  differentiate,  ///< All the way; and the floating arguments require a gradient, should the graph ask.
};

/// What the executor, which runs a graph on real tensors, does for the specialiser: it computes the numbers
/// that the graph asks for, and changes the caller's lists.
struct Execution {
  /// If the graph is a piece that runs after a step of the host: what that step is.
  std::string cut;
  /// If it is a piece of a graph in which gradients matter: the TensorFacts of each of flatten(arguments).
  std::optional<std::string> facts;
};

struct Specialised {
  /// Straight-line and exactly typed. It takes flatten(arguments) and gives the flattened results; then, for
  /// an Execution, the flattened contents of the lists that it changes.
  std::unique_ptr<Graph> graph;
  size_t result_count = 0;
  Nesting nesting;
  /// The positions of the arguments that hold a list which the graph changes.
  std::vector<int> changed_arguments;
  /// Positions in flatten(arguments) whose values were relied on: numbers, and integer tensors of one
  /// element that were used as numbers. All other values may change.
  std::vector<int> values_read;
  /// The first node of the outermost block that relies on arguments not overlapping, if any does.
  const Node* first_write = nullptr;
  /// The graph was told that a tensor requires no gradient, and might have gone another way for a gradient.
  bool assumes_no_gradient = false;
  /// If the Execution has facts: those of each output of the graph, and then those that its inputs end with.
  std::string facts;
  /// Set if the graph stops at a question: its one result holds a number that the rest depends on. This is
  /// what to throw if that cannot be computed ahead of the rest.
  std::optional<NeedsExecutor> question;
};

/// Follows `graph` for these arguments: runs size arithmetic and list handling, takes known branches,
/// unrolls short loops and checks guards. Where it would need the result of a kernel, it throws
/// NeedsExecutor.
///
/// A gradient must see every op that led to it, so code that is differentiated stays in one piece:
///
/// - Loops are unrolled, however long.
/// - The lists among the arguments are copied, and their new contents become results.
/// - A number that is read from a tensor stays on the device, for arithmetic, tensor ops and assertions.
/// - Where the host does need such a number, for a size or a branch, the graph so far becomes a question.
///   The executor computes the answer, and comes back with it as one more argument.
Specialised specialise(const Graph& graph, const std::vector<Datum>& arguments, const ConstantFolder& fold,
                       Purpose purpose = Purpose::run, const Execution* execution = nullptr);

}  // namespace braze::detail
