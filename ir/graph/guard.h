#pragma once

#include <span>

#include "ir/graph/assumptions.h"
#include "ir/graph/graph.h"

// A graph that is printed or saved after a step that relied on its inputs says so in guard nodes:
//
//    = braze::guard[dtype="Float", sizes=[4, -1], strides=[4, 1]](%x)    each attribute is optional
//    = braze::guard(%x)                                                  a tensor
//    = braze::guard[value=3](%n)                                         a number or a string
//    = braze::guard[number="float"](%n)                                  or int, bool, or Scalar for any
//    = braze::guard[none=1](%bias)
//    = braze::guard[disjoint=2](%x, %y, %z)                              the first two overlap no other
//    = braze::guard[gradients=0](%x)                                     the graph is not differentiated

namespace braze::detail {

/// Adds guards at the top of a graph, after those that it has.
class Guards {
 public:
  explicit Guards(Graph& graph);

  /// That the tensor `input` has the known parts of `type`.
  void on_type(SsaValue* input, const Type& type);
  /// That `input` is what `assumed` says.
  void add(SsaValue* input, const Assumption& assumed);
  /// That each of `exclusive` shares no memory with any other value of either list. Repeats are ignored.
  void on_overlap(const std::vector<SsaValue*>& exclusive, const std::vector<SsaValue*>& others);
  /// For a graph whose gradients would be wrong: for the reason `why`, which arises at `where`, or else
  /// because it has lost its detach and with_gradient nodes.
  void against_gradients(const std::string& why = {}, const Location& where = {});

 private:
  Node& insert(SsaValue* input);

  Graph& graph_;
  Node* before_ = nullptr;  ///< The first other node, if there was one.
};

/// Adds the guards for `assumptions`, leaving out those about inputs that `graph` does not have.
void add_guards(Graph& graph, const Assumptions& assumptions);

bool allows_gradients(const Graph& graph);
/// Throws a located Error unless the graph allows gradients.
void require_gradients(const Graph& graph);

using BytesOf = ByteRange (*)(const TensorHandle&);

/// Throws a located Error, with what was expected and what was given, if `arguments` break the guard.
/// Without `bytes_of`, overlap is left to the caller.
void check_guard(const Node& guard, std::span<const Datum> arguments, BytesOf bytes_of = nullptr);

}  // namespace braze::detail
