#pragma once

#include <optional>
#include <vector>

#include "fuser/lower/type_walk.h"
#include "ir/ops/alias_analysis.h"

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

/// Some number of this kind; nothing unless the kind is int, float or bool.
std::optional<Datum> example_number(Kind kind);

/// The types that follow from the annotations of a graph's inputs, and a record of which of them a pass has
/// relied on. Annotations of other values are ignored, since no guard could enforce them. Nothing is known of
/// the values that a loop carries.
///
/// It walks the graph on examples, in which the parts that no annotation gives are made up, and works out
/// which aspects of each result depend on none of those.
class KnownTypes final : TypeWalk {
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
    int known = 0, relied_on = 0;
    std::vector<size_t> single_sizes;  ///< For an input: the dimensions whose sizes were relied on.
  };
  struct Need {
    const SsaValue* value;
    int aspects;
  };

  Slot example_of(const SsaValue* input);
  Slots visit(const Node& node, Slots inputs, Scope& scope) override;
  Slots call(const Node& node, Slots inputs) override;
  Slot join(const Slot& condition, const Slot& if_true, const Slot& if_false) override;
  void find_known(const Node& node, size_t output);
  /// What must be known of the values that `value` is computed from, for one aspect of it to be known.
  std::vector<Need> needs(const SsaValue* value, int wanted) const;

  const Graph& graph_;
  const AliasAnalysis& aliases_;
  bool inferred_ = false;
  Scope examples_;
  ValueTable<Entry> entries_;
};

}  // namespace braze::detail
