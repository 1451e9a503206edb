#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "fuser/passes/known_types.h"

namespace braze::detail {

/// One place where a pattern occurs in a graph. Names are the pattern's, without the `%`.
class PatternMatch {
 public:
  /// What a value of the pattern stands for: a value of the graph, or the default of a left-out argument.
  struct Binding {
    SsaValue* value = nullptr;
    const Datum* fallback = nullptr;
  };

  /// The match whose last node is `anchor`, if the ops, the constants and the annotations of the pattern's
  /// inputs fit. Whether it can be replaced is another matter.
  static std::optional<PatternMatch> find(const Graph& pattern, Node& anchor, const AliasAnalysis& aliases,
                                          KnownTypes& types);

  /// Null for a left-out argument, and for the pattern's constants. Each throws an Error for an unknown name.
  SsaValue* value(std::string_view name) const { return named(name).value; }
  bool is_tensor(std::string_view name) const;
  /// The number, if it is a constant or a left-out argument's default.
  std::optional<Scalar> number(std::string_view name) const;

  /// Each answers if the annotations of the graph's inputs decide it. If the match is then replaced, the
  /// graph gets guards for every answer that was given, so ask for no more than is needed.
  std::optional<DType> dtype(std::string_view name);
  std::optional<int64_t> rank(std::string_view name);
  std::optional<int64_t> size(std::string_view name, size_t dim);
  /// Whether dtype() would answer. This relies on nothing.
  bool knows_dtype(std::string_view name) const;

  const Binding& binding(const SsaValue* pattern_value) const { return bindings_[pattern_value]; }
  /// The graph's nodes, in the order of the pattern's. Constants are not among them.
  const std::vector<Node*>& nodes() const { return nodes_; }
  const std::vector<Fact>& facts() const { return facts_; }

 private:
  PatternMatch(const Graph& pattern, const AliasAnalysis& aliases, KnownTypes& types)
      : pattern_(&pattern), aliases_(&aliases), types_(&types), bindings_(pattern) {}

  bool bind_node(const Node& pattern, Node& node);
  bool bind_arguments(const Node& pattern, Node& node);
  bool bind(const SsaValue* pattern, Binding binding, const Block* block);
  bool fits_annotation(const SsaValue* pattern_input);
  std::optional<Datum> constant(const Binding& binding) const;
  const Binding& named(std::string_view name) const;

  const TensorType* ask(const Fact& fact);

  const Graph* pattern_;
  const AliasAnalysis* aliases_;
  KnownTypes* types_;
  ValueTable<Binding> bindings_;
  std::vector<Node*> nodes_;
  std::vector<Fact> facts_;
};

/// Whether `node` is a constant or a list of constants. In a pattern, these match by value.
bool is_constant_node(const Node& node);

}  // namespace braze::detail
