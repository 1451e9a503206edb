#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"

namespace braze::detail {

class PatternMatch;

/// Replaces subgraphs by rules that are written as graph text. docs/passes.md has examples.
///
/// A rule's author vouches that its two graphs compute the same. A RuleSet sees to the surroundings: it
/// leaves a match alone if an inner value is used outside it, if gathering its nodes at the last of them
/// would reorder a read and a write, or if a later write would show that the results alias differently.
class RuleSet {
 public:
  /// Has the last word on a match that is otherwise sound; see fuser/passes/match.h.
  using Filter = std::function<bool(PatternMatch& match)>;

  /// The graphs' inputs and outputs correspond by position. Every op of the pattern must feed its last one.
  /// Throws a located Error for a rule that is not of this form.
  RuleSet& add_rule(std::string_view pattern, std::string_view replacement, Filter filter = {});
  /// Adds the rules of a file, in which each pattern is followed by a line `=>` and its replacement.
  /// `name` is for errors.
  RuleSet& add_rules(std::string_view bytes, const std::string& name);

  /// Applies each rule in turn, once, to all of its matches that do not overlap, in nested blocks too.
  /// Returns whether the graph changed.
  bool run(Graph& graph) const;

 private:
  struct Rule {
    std::shared_ptr<const Graph> pattern, replacement;
    Filter filter;
  };
  void add(Rule rule);

  std::vector<Rule> rules_;
};

}  // namespace braze::detail
