#include "fuser/passes/access_order.h"

#include <algorithm>

namespace braze::detail {

/// Numbers the nodes, and records each access and each value's lifetime.
class AccessOrder::Walk {
 public:
  Walk(AccessOrder& order, const Graph& graph) : order_(order), defined_(graph), last_use_(graph) {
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
    for (int region : order_.written_by(node)) order_.accesses_[region].users.push_back(&node);
    if (order_.has_side_effects(node)) order_.acting_.push_back(&node);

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
    order_.spans_[&node] = {begin, now_, loops_.empty() ? begin : loops_.front().begin};

    for (size_t i = 0; i < node.output_count(); ++i) {
      define(node.output(i));
      if (const auto destination = order_.calls().destination(node, i))
        order_.originals_[node.output(i)] = order_.original(node.input(*destination));
    }
  }

  void define(const SsaValue* value) {
    defined_[value] = last_use_[value] = now_;
    values_.push_back(value);
  }

  void use(const SsaValue* value, const Node& user) {
    last_use_[value] = now_;
    for (int region : order_.regions(value)) order_.accesses_[region].users.push_back(&user);
    const auto loop = std::partition_point(
        loops_.begin(), loops_.end(), [&](const OpenLoop& open) { return open.begin <= defined_[value]; });
    if (loop != loops_.end()) loop->needed_by_next_trip.push_back(value);
  }

  void record_lifetime(const SsaValue* value) {
    const SsaValue* original = order_.original(value);
    const int last_use = last_use_[value];
    order_.last_uses_[original] = std::max(order_.last_uses_[original], last_use);

    for (int region : order_.regions(value)) {
      std::vector<Survivor>& survivors = order_.accesses_[region].survivors;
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

  AccessOrder& order_;
  int now_ = 0;
  ValueTable<int> defined_, last_use_;
  std::vector<const SsaValue*> values_;  // In the order of their definitions.
  std::vector<OpenLoop> loops_;
};

AccessOrder::AccessOrder(const Graph& graph)
    : AliasAnalysis(graph), originals_(graph), last_uses_(graph), accesses_(region_limit()) {
  const Walk walk(*this, graph);
}

bool AccessOrder::may_be_written_after(const SsaValue* value, const Node& node) const {
  for (int region : regions(value))
    if (!writers(region).empty() && position(*writers(region).back()) > spans_.at(&node).outermost_loop)
      return true;
  return false;
}

bool AccessOrder::any_between(std::span<const Node* const> nodes, const Node& first, const Node& last,
                              std::span<Node* const> ignored) const {
  const int begin = position(first), end = position(last);
  auto next = std::partition_point(nodes.begin(), nodes.end(),
                                   [&](const Node* node) { return position(*node) <= begin; });
  for (; next != nodes.end() && position(**next) < end; ++next)
    if (std::find(ignored.begin(), ignored.end(), *next) == ignored.end()) return true;
  return false;
}

bool AccessOrder::can_delay(const Node& node, const Node& later, std::span<Node* const> along) const {
  if (has_side_effects(node) && any_between(acting_, node, later, along)) return false;
  for (const SsaValue* input : node.inputs())
    for (int region : regions(input))
      if (any_between(writers(region), node, later, along)) return false;
  for (int region : written_by(node))
    if (any_between(accesses_[region].users, node, later, along)) return false;
  return true;
}

bool AccessOrder::is_used_after(const SsaValue* value, const Node& node) const {
  return last_uses_[original(value)] > spans_.at(&node).end;
}

bool AccessOrder::may_be_observed_through_alias(const SsaValue* value, const Node& node) const {
  if (may_be_shared(value)) return true;
  const int now = position(node);
  for (int region : regions(value)) {
    const std::vector<Survivor>& survivors = accesses_[region].survivors;
    const auto later = std::partition_point(survivors.begin(), survivors.end(),
                                            [&](const Survivor& survivor) { return survivor.defined < now; });
    if (later == survivors.begin()) continue;
    const Survivor& last = *std::prev(later);
    if ((last.original == original(value) ? last.last_use_of_another : last.last_use) > now) return true;
  }
  return false;
}

}  // namespace braze::detail
