#include <braze/rewriter.h>

#include "api/access.h"
#include "formats/files.h"
#include "fuser/passes/match.h"
#include "fuser/passes/rule_set.h"
#include "ir/base/locks.h"
#include "ir/ops/verifier.h"

namespace braze {
namespace {

/// Copies of a Rewriter share their rules, so a change makes new ones.
std::shared_ptr<detail::RuleSet> changed_rules(const std::shared_ptr<const detail::RuleSet>& rules) {
  return rules ? std::make_shared<detail::RuleSet>(*rules) : std::make_shared<detail::RuleSet>();
}

}  // namespace

bool Match::is_tensor(std::string_view name) const { return match_.is_tensor(name); }
std::optional<DType> Match::dtype(std::string_view name) const { return match_.dtype(name); }
std::optional<int64_t> Match::rank(std::string_view name) const { return match_.rank(name); }
std::optional<int64_t> Match::size(std::string_view name, size_t dim) const { return match_.size(name, dim); }

std::optional<double> Match::number(std::string_view name) const {
  const std::optional<detail::Scalar> found = match_.number(name);
  return found ? std::optional(found->to_double()) : std::nullopt;
}

Rewriter& Rewriter::add_rule(std::string_view pattern, std::string_view replacement,
                             std::function<bool(const Match&)> filter) {
  const detail::ForkDelay delay;
  auto rules = changed_rules(rules_);
  rules->add_rule(pattern, replacement, [filter = std::move(filter)](detail::PatternMatch& match) {
    return !filter || filter(Match(match));
  });
  rules_ = std::move(rules);
  return *this;
}

Rewriter& Rewriter::add_rule_file(const std::string& path) {
  const std::string bytes = detail::read_file(path);
  const detail::ForkDelay delay;
  auto rules = changed_rules(rules_);
  rules->add_rules(bytes, detail::display_name(path));
  rules_ = std::move(rules);
  return *this;
}

Graph Rewriter::run(const Graph& graph) const {
  const detail::api::GraphState& original = detail::api::Access::inner(graph);
  std::unique_ptr<detail::Graph> copy = detail::copy_graph(*original.graph);
  if (rules_) rules_->run(*copy);
  detail::verify(*copy);
  return derived_graph(std::move(copy), original);
}

}  // namespace braze
