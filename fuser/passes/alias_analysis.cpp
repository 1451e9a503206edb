#include "fuser/passes/alias_analysis.h"

#include <algorithm>

namespace braze::detail {

/// Numbers the nodes, and records each access and each value's lifetime.
class AliasAnalysis::Walk {
 public:
  Walk(AliasAnalysis& analysis, const Graph& graph) : analysis_(analysis), defined_(graph), last_use_(graph) {
    visit(graph);
    for (const SsaValue* value : values_) record_lifetime(value);
  }

 private:
  struct OpenLoop {
    int begin;
    std::vector<const SsaValue*> needed_by_next_trip;
  };

  void visit(const Block& block) {
    ++now_;
    for (const SsaValue* input : block.inputs()) define(input);
    for (const Node& node : block.nodes()) visit(node);
    visit(block.end());
  }

  void visit(const Node& node) {
    const int begin = ++now_;
    for (const SsaValue* input : node.inputs()) use(input, node);
    for (int region : analysis_.written_by(node)) {
      append(analysis_.regions_[region].users, node);
      append(analysis_.regions_[region].writers, node);
    }
    if (analysis_.has_side_effects(node)) analysis_.acting_.push_back(&node);

    if (!node.blocks().empty()) {
      const bool repeats = node.kind != kinds::branch;
      if (repeats) loops_.push_back({begin, {}});
      for (const auto& inner : node.blocks()) visit(*inner);
      ++now_;
      if (repeats) {
        for (const SsaValue* value : loops_.back().needed_by_next_trip) last_use_[value] = now_;
        loops_.pop_back();
      }
    }
    analysis_.spans_[&node] = {begin, now_, loops_.empty() ? begin : loops_.front().begin};

    for (size_t i = 0; i < node.output_count(); ++i) {
      define(node.output(i));
      if (const auto destination = analysis_.calls_.destination(node, i))
        analysis_.originals_[node.output(i)] = analysis_.original(node.input(*destination));
    }
  }

  void define(const SsaValue* value) {
    defined_[value] = last_use_[value] = now_;
    values_.push_back(value);
  }

  void use(const SsaValue* value, const Node& user) {
    last_use_[value] = now_;
    for (int region : analysis_.points_to_.regions(value)) append(analysis_.regions_[region].users, user);
    const auto loop = std::partition_point(
        loops_.begin(), loops_.end(), [&](const OpenLoop& open) { return open.begin <= defined_[value]; });
    if (loop != loops_.end()) loop->needed_by_next_trip.push_back(value);
  }

  void record_lifetime(const SsaValue* value) {
    const SsaValue* original = analysis_.original(value);
    const int last_use = last_use_[value];
    analysis_.last_uses_[original] = std::max(analysis_.last_uses_[original], last_use);

    for (int region : analysis_.points_to_.regions(value)) {
      std::vector<Survivor>& survivors = analysis_.regions_[region].survivors;
      Survivor next = survivors.empty() ? Survivor{0, original, 0, 0} : survivors.back();
      next.defined = defined_[value];
      if (original != next.original) {
        next.last_use_of_another = std::max(next.last_use_of_another, std::min(last_use, next.last_use));
        if (last_use > next.last_use) next.original = original;
      }
      next.last_use = std::max(next.last_use, last_use);
      survivors.push_back(next);
    }
  }

  static void append(std::vector<const Node*>& nodes, const Node& node) {
    if (nodes.empty() || nodes.back() != &node) nodes.push_back(&node);
  }

  AliasAnalysis& analysis_;
  int now_ = 0;
  ValueTable<int> defined_, last_use_;
  std::vector<const SsaValue*> values_;  // In the order of their definitions.
  std::vector<OpenLoop> loops_;
};

AliasAnalysis::AliasAnalysis(const Graph& graph)
    : calls_(graph),
      points_to_(graph, calls_),
      originals_(graph),
      last_uses_(graph),
      regions_(points_to_.region_limit()) {
  const Walk walk(*this, graph);
}

std::vector<int> AliasAnalysis::written_by(const Node& node) const {
  if (is_unknown_op(node, calls_)) return {PointsTo::outside};
  std::vector<int> written;
  if (const Overload* call = calls_.overload(node)) {
    const size_t count = node.inputs().size();
    for (size_t i = 0; i < count; ++i) {
      if (!call->writes(i, count)) continue;
      const auto regions = points_to_.regions(node.input(i));
      written.insert(written.end(), regions.begin(), regions.end());
    }
  }
  return written;
}

bool AliasAnalysis::may_alias(const SsaValue* a, const SsaValue* b) const {
  const auto first = points_to_.regions(a), second = points_to_.regions(b);
  return std::find_first_of(first.begin(), first.end(), second.begin(), second.end()) != first.end();
}

bool AliasAnalysis::may_be_shared(const SsaValue* value) const {
  const auto regions = points_to_.regions(value);
  return std::any_of(regions.begin(), regions.end(),
                     [&](int region) { return points_to_.is_shared(region); });
}

bool AliasAnalysis::may_be_written(const SsaValue* value) const {
  const auto regions = points_to_.regions(value);
  return std::any_of(regions.begin(), regions.end(), [&](int region) { return !writers(region).empty(); });
}

bool AliasAnalysis::may_be_written_after(const SsaValue* value, const Node& node) const {
  for (int region : points_to_.regions(value))
    if (!writers(region).empty() && position(*writers(region).back()) > spans_.at(&node).outermost_loop)
      return true;
  return false;
}

bool AliasAnalysis::has_side_effects(const Node& node) const {
  const Overload* call = calls_.overload(node);
  if (call) return call->row->effect == Effect::acts || call->row->is_random;
  return node.kind == kinds::guard || is_unknown_op(node, calls_);
}

bool AliasAnalysis::any_between(std::span<const Node* const> nodes, const Node& first, const Node& last,
                                std::span<Node* const> ignored) const {
  const int begin = position(first), end = position(last);
  auto next = std::partition_point(nodes.begin(), nodes.end(),
                                   [&](const Node* node) { return position(*node) <= begin; });
  for (; next != nodes.end() && position(**next) < end; ++next)
    if (std::find(ignored.begin(), ignored.end(), *next) == ignored.end()) return true;
  return false;
}

bool AliasAnalysis::can_delay(const Node& node, const Node& later, std::span<Node* const> along) const {
  if (has_side_effects(node) && any_between(acting_, node, later, along)) return false;
  for (const SsaValue* input : node.inputs())
    for (int region : points_to_.regions(input))
      if (any_between(writers(region), node, later, along)) return false;
  for (int region : written_by(node))
    if (any_between(regions_[region].users, node, later, along)) return false;
  return true;
}

bool AliasAnalysis::is_used_after(const SsaValue* value, const Node& node) const {
  return last_uses_[original(value)] > spans_.at(&node).end;
}

bool AliasAnalysis::may_be_observed_through_alias(const SsaValue* value, const Node& node) const {
  if (may_be_shared(value)) return true;
  const int now = position(node);
  for (int region : points_to_.regions(value)) {
    const std::vector<Survivor>& survivors = regions_[region].survivors;
    const auto later = std::partition_point(survivors.begin(), survivors.end(),
                                            [&](const Survivor& survivor) { return survivor.defined < now; });
    if (later == survivors.begin()) continue;
    const Survivor& last = *std::prev(later);
    if ((last.original == original(value) ? last.last_use_of_another : last.last_use) > now) return true;
  }
  return false;
}

}  // namespace braze::detail
