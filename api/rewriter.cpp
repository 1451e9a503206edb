#include <braze/rewriter.h>

#include "api/access.h"
#include "fuser/passes/match.h"
#include "fuser/passes/rule_set.h"
#include "ir/base/locks.h"

namespace braze {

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
  // Copies share their rules, so a change makes new ones.
  auto rules = rules_ ? std::make_shared<detail::RuleSet>(*rules_) : std::make_shared<detail::RuleSet>();
  rules->add_rule(pattern, replacement, [filter = std::move(filter)](detail::PatternMatch& match) {
    return !filter || filter(Match(match));
  });
  rules_ = std::move(rules);
  return *this;
}

Graph Rewriter::run(const Graph& graph) const {
  const auto& [original, weights] = detail::api::Access::inner(graph);
  std::unique_ptr<detail::Graph> copy = detail::copy_graph(*original);
  if (rules_) rules_->run(*copy);
  return detail::api::Access::outer(detail::api::GraphState{std::move(copy), weights});
}

}  // namespace braze
