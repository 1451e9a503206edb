#pragma once

#include <optional>
#include <vector>

#include "fuser/passes/alias_analysis.h"
#include "ir/base/datum.h"

namespace braze::detail {

/// The parts of a tensor's type, as bits. For a number or a list of numbers, `dtype` is its kind, `rank` the
/// list's length, and the rest its value.
namespace aspect {
inline constexpr int dtype = 1, rank = 2, sizes = 4, strides = 8, all = 15;
}

/// Something that a pass may want to know about a tensor.
struct Fact {
  const SsaValue* value;
  int aspects;
  /// With aspect::sizes, the only size of interest.
  std::optional<size_t> dim;
};

/// The types that follow from the annotations of a graph's inputs, and a record of which of them a pass has
/// relied on. Annotations of other values are ignored, since no guard could enforce them. Nothing is known of
/// the values that a loop carries.
class KnownTypes {
 public:
  /// Infers nothing until it is first asked, which must be before the graph changes.
  KnownTypes(const Graph& graph, const AliasAnalysis& aliases);

  /// A type in which the parts that `fact` asks for are right, or null if the inputs do not decide them.
  const TensorType* find(const Fact& fact);
  /// Traces a fact that find() knew back to the parts of the inputs that decide it.
  void rely_on(const Fact& fact);
  /// Guards what was relied on. The graph may have been rewritten by now.
  void add_guards(Graph& graph) const;

 private:
  struct Entry {
    std::optional<Datum> example;  ///< Parts that are not known are made up.
    int known = 0, relied_on = 0;
  };
  struct Need {
    const SsaValue* value;
    int aspects;
  };

  void infer_inputs();
  void infer(const Block& block);
  void infer_branch(const Node& node);
  void infer_call(const Node& node);
  void define(const SsaValue* value, Datum example, int at_most = aspect::all);
  /// What must be known of the values that `value` is computed from, for one aspect of it to be known.
  std::vector<Need> needs(const SsaValue* value, int wanted) const;

  const Graph& graph_;
  const AliasAnalysis& aliases_;
  bool inferred_ = false;
  ValueTable<Entry> entries_;
  std::vector<Fact> single_sizes_;  ///< Of inputs, and relied on.
};

}  // namespace braze::detail
