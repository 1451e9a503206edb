#pragma once

#include <braze/dtype.h>
#include <braze/graph.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace braze {

namespace detail {
class PatternMatch;
class RuleSet;
}  // namespace detail

/// One place where a pattern occurs. Names are the pattern's, without the `%`; an unknown one is an Error.
class BRAZE_API Match {
 public:
  Match(const Match&) = delete;
  Match& operator=(const Match&) = delete;

  bool is_tensor(std::string_view name) const;
  /// The number, if it is a constant or a left-out argument's default.
  std::optional<double> number(std::string_view name) const;
  /// Each answers if the annotations of the graph's inputs decide it. If the match is then replaced, the
  /// graph gets a guard for every answer.
  std::optional<DType> dtype(std::string_view name) const;
  std::optional<int64_t> rank(std::string_view name) const;
  std::optional<int64_t> size(std::string_view name, size_t dim) const;

 private:
  friend class Rewriter;
  explicit Match(detail::PatternMatch& match) : match_(match) {}

  detail::PatternMatch& match_;
};

/// A pass made of rules, each a pattern and its replacement as graph text (docs/passes.md). That the two
/// compute the same is for their author to test; the rewriter sees to the aliases and writes around them.
class BRAZE_API Rewriter {
 public:
  /// `filter`, if there is one, has the last word on each match.
  Rewriter& add_rule(std::string_view pattern, std::string_view replacement,
                     std::function<bool(const Match&)> filter = {});
  /// Adds the rules of a file, in which each pattern is followed by a line `=>` and its replacement.
  Rewriter& add_rule_file(const std::string& path);

  /// Applies each rule in turn, once, to all of its matches that do not overlap.
  Graph run(const Graph& graph) const;

 private:
  std::shared_ptr<const detail::RuleSet> rules_;
};

}  // namespace braze
