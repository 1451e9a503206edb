#include "fuser/passes/rule_set.h"

#include <algorithm>
#include <unordered_set>

#include "fuser/passes/access_order.h"
#include "fuser/passes/match.h"
#include "ir/graph/walk.h"
#include "ir/ops/default_dtype.h"
#include "ir/text/encoding.h"
#include "ir/text/parser.h"

namespace braze::detail {
namespace {

template <class Range, class T>
bool contains(const Range& range, const T& item) {
  return std::find(range.begin(), range.end(), item) != range.end();
}

void check_pattern(const Graph& pattern) {
  if (pattern.nodes().empty() || is_constant_node(pattern.nodes().back()))
    fail_at(pattern.end().location, "a pattern must end with an op");
  for (const SsaValue* input : pattern.inputs())
    if (input->uses().empty()) fail_at(location_of(*input), "the pattern does not use %{}", input->name);
  for (const SsaValue* output : pattern.outputs())
    if (!output->node() || is_constant_node(*output->node()) ||
        std::count(pattern.outputs().begin(), pattern.outputs().end(), output) > 1)
      fail_at(pattern.end().location,
              "a pattern can only return results of its ops, each once, but returns %{}", output->name);

  const auto feeds_an_op = [&](const SsaValue* value) {
    return std::ranges::any_of(value->uses(), [&](const Use& use) { return use.user != &pattern.end(); });
  };
  for (const Node& node : pattern.nodes()) {
    if (is_constant_node(node)) continue;
    const std::vector<SsaValue*> outputs = node.outputs();
    if (!node.blocks().empty() || !node.attributes.empty() || outputs.empty())
      fail_at(node.location, "{} cannot be in a pattern: ops there have results, and no blocks or attributes",
              node.kind);
    if (&node != &pattern.nodes().back() && std::none_of(outputs.begin(), outputs.end(), feeds_an_op))
      fail_at(node.location, "{} does not feed the last op of the pattern", node.kind);
  }
}

/// Checks the surroundings of the matches of one rule.
class MatchChecker {
 public:
  MatchChecker(const Graph& pattern, const Graph& replacement, const AccessOrder& aliases)
      : pattern_(pattern), replacement_(replacement), aliases_(aliases) {}

  bool allows(const PatternMatch& match) const {
    return is_self_contained(match) && can_gather(match) && keeps_aliasing(match);
  }

 private:
  /// Inner values stay inside, and results are not needed before the last node. The destination of an
  /// in-place op is another name for its result, which is how scripted code goes on after `y.relu_()`.
  bool is_self_contained(const PatternMatch& match) const {
    std::vector<const SsaValue*> results;
    for (const SsaValue* output : pattern_.outputs())
      results.push_back(aliases_.original(match.binding(output).value));
    const int last = aliases_.position(*match.nodes().back());
    for (const Node* node : match.nodes())
      for (const SsaValue* value : node->outputs())
        for (const Use& use : value->uses())
          if (!contains(match.nodes(), use.user) &&
              (!contains(results, aliases_.original(value)) || aliases_.position(*use.user) < last))
            return false;
    for (const SsaValue* input : pattern_.inputs())
      if (const SsaValue* value = match.binding(input).value; value && contains(match.nodes(), value->node()))
        return false;
    return true;
  }

  bool can_gather(const PatternMatch& match) const {
    const std::vector<Node*>& nodes = match.nodes();
    const bool order_matters = std::any_of(nodes.begin(), nodes.end(), [&](const Node* node) {
      return !aliases_.written_by(*node).empty() || aliases_.has_side_effects(*node);
    });
    const auto position = [&](const Node* node) { return aliases_.position(*node); };
    if (order_matters && !std::ranges::is_sorted(nodes, {}, position)) return false;
    return std::ranges::all_of(
        nodes, [&](const Node* node) { return aliases_.can_delay(*node, *nodes.back(), nodes); });
  }

  /// `x * 1` is as good as `x` only until one of them is written to.
  bool keeps_aliasing(const PatternMatch& match) const {
    const auto is_written_later = [&](const SsaValue* pattern_value) {
      const SsaValue* value = match.binding(pattern_value).value;
      return value && aliases_.may_be_written_after(value, *match.nodes().back());
    };
    if (std::ranges::none_of(pattern_.inputs(), is_written_later) &&
        std::ranges::none_of(pattern_.outputs(), is_written_later))
      return true;
    return sharing(pattern_, match) == sharing(replacement_, match);
  }

  /// For each result of one side of the rule, whether it may alias an input, and each earlier result.
  std::vector<bool> sharing(const Graph& side, const PatternMatch& match) const {
    const std::unique_ptr<Graph> typed = copy_graph(side);
    for (size_t i = 0; i < typed->input_count(); ++i) {
      const PatternMatch::Binding& bound = match.binding(pattern_.input(i));
      typed->input(i)->type = bound.value ? aliases_.calls().type(bound.value) : bound.fallback->type();
    }
    const AliasAnalysis inside(*typed);
    const std::vector<SsaValue*>& results = typed->outputs();
    std::vector<bool> shared;
    for (size_t i = 0; i < results.size(); ++i) {
      shared.push_back(inside.may_be_shared(results[i]));
      for (size_t j = 0; j < i; ++j) shared.push_back(inside.may_alias(results[i], results[j]));
    }
    return shared;
  }

  const Graph& pattern_;
  const Graph& replacement_;
  const AccessOrder& aliases_;
};

/// That of the first op that says where in the traced program it came from.
Location location_for(const PatternMatch& match) {
  for (const Node* node : match.nodes())
    if (node->location.origin) return node->location;
  return match.nodes().front()->location;
}

SsaValue* insert_default(const Datum& fallback, Node* before, const Location& location) {
  Node* node = before->block()->insert(kinds::constant, before);
  node->location = location;
  if (fallback.is_sequence()) {
    Shape items;
    for (const Datum& item : fallback.items()) items.push_back(item.number().to_int());
    node->set_attribute("value", items);
    return node->add_output(Type::list_of(Kind::integer));
  }
  if (fallback.is_number()) node->set_attribute("value", fallback.number());
  if (fallback.kind() == Kind::string) node->set_attribute("value", fallback.string());
  return node->add_output(fallback.type());
}

void replace(const PatternMatch& match, const Graph& pattern, const Graph& replacement,
             const AccessOrder& aliases) {
  Node* last = match.nodes().back();
  const Location location = location_for(match);
  ValueMap map(replacement);
  for (size_t i = 0; i < replacement.input_count(); ++i) {
    const PatternMatch::Binding& bound = match.binding(pattern.input(i));
    if (replacement.input(i)->uses().empty()) continue;
    map[replacement.input(i)] = bound.value ? bound.value : insert_default(*bound.fallback, last, location);
  }
  for (const Node& node : replacement.nodes()) {
    Node* copy = copy_node(node, *last->block(), map, last);
    copy->location = location;
    for (const auto& block : copy->blocks())
      for (Node* inner : all_nodes(*block)) inner->location = location;
  }
  for (size_t i = 0; i < pattern.outputs().size(); ++i) {
    SsaValue* old = match.binding(pattern.outputs()[i]).value;
    SsaValue* fresh = map[replacement.outputs()[i]];
    if (const Node* maker = replacement.outputs()[i]->node()) {
      fresh->name = old->name;
      if (maker->kind != kinds::constant && old->type.kind != Kind::unknown) fresh->type = old->type;
    }
    for (const Node* node : match.nodes())
      for (SsaValue* value : node->outputs())
        if (aliases.original(value) == aliases.original(old)) value->replace_all_uses_with(fresh);
  }
  for (auto node = match.nodes().rbegin(); node != match.nodes().rend(); ++node) (*node)->destroy();
}

/// Removes those of `constants` that nothing uses any more, and then the elements of the lists among them.
void remove_unused(Graph& graph, std::unordered_set<const Node*> constants) {
  const std::vector<Node*> nodes = all_nodes(graph);
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    Node* node = *next;
    if (!constants.contains(node) || !node->output()->uses().empty()) continue;
    for (const SsaValue* element : node->inputs()) constants.insert(element->node());
    node->destroy();
  }
}

bool apply(const Graph& pattern, const Graph& replacement, const RuleSet::Filter& filter, Graph& graph) {
  const std::vector<Node*> nodes = all_nodes(graph);
  if (std::ranges::count(nodes, pattern.nodes().back().kind, &Node::kind) == 0) return false;

  // One analysis serves every match: nodes only move down, so two can change places only if one of them
  // passes the other's old position, which its own match has checked.
  const AccessOrder aliases(graph);
  KnownTypes types(graph, aliases);
  const MatchChecker checker(pattern, replacement, aliases);
  std::vector<PatternMatch> matches;
  std::unordered_set<const Node*> taken, constants;
  const auto is_taken = [&](const Node* node) { return taken.contains(node); };
  for (Node* anchor : nodes) {
    std::optional<PatternMatch> match = PatternMatch::find(pattern, *anchor, aliases, types);
    if (!match || std::any_of(match->nodes().begin(), match->nodes().end(), is_taken)) continue;
    if (!checker.allows(*match) || (filter && !filter(*match))) continue;
    for (const Fact& fact : match->facts()) types.rely_on(fact);
    for (const Node* node : match->nodes()) {
      taken.insert(node);
      for (const SsaValue* input : node->inputs())
        if (input->node() && is_constant_node(*input->node())) constants.insert(input->node());
    }
    matches.push_back(std::move(*match));
  }
  if (matches.empty()) return false;

  // Last first, so that the values which a match has bound still exist when its turn comes.
  for (auto match = matches.rbegin(); match != matches.rend(); ++match) {
    const std::unique_ptr<Graph> marked = copy_graph(replacement);
    if (const DType dtype = default_dtype_of(*match->nodes().back()); dtype != DType::f32)
      set_default_dtype(*marked, dtype);
    replace(*match, pattern, *marked, aliases);
  }
  remove_unused(graph, std::move(constants));
  types.add_guards(graph);
  return true;
}

std::string_view trimmed(std::string_view line) {
  line = line.substr(0, line.find('#'));
  const size_t begin = line.find_first_not_of(" \t");
  return begin == line.npos ? "" : line.substr(begin, line.find_last_not_of(" \t") + 1 - begin);
}

}  // namespace

void RuleSet::add(Rule rule) {
  const Graph &pattern = *rule.pattern, &replacement = *rule.replacement;
  check_pattern(pattern);
  if (replacement.input_count() != pattern.input_count() ||
      replacement.outputs().size() != pattern.outputs().size())
    fail_at(replacement.end().location,
            "the replacement has {} inputs and {} outputs, but its pattern has {} and {}",
            replacement.input_count(), replacement.outputs().size(), pattern.input_count(),
            pattern.outputs().size());
  rules_.push_back(std::move(rule));
}

RuleSet& RuleSet::add_rule(std::string_view pattern, std::string_view replacement, Filter filter) {
  add({parse_graph(pattern, "<pattern>"), parse_graph(replacement, "<replacement>"), std::move(filter)});
  return *this;
}

RuleSet& RuleSet::add_rules(std::string_view bytes, const std::string& name) {
  const auto source = std::make_shared<const Source>(Source{name, decode_text(bytes, name)});
  const std::string_view text = source->text;

  // Each graph's text starts with as many empty lines as came before it, so that errors name the right line.
  std::vector<std::string> graphs;
  bool arrow_seen = false;
  Location here{source, 0, 1};
  for (size_t begin = 0; begin < text.size();) {
    const std::string_view line = text.substr(begin, text.find('\n', begin) - begin);
    const std::string_view content = trimmed(line);
    begin += line.size() + 1;
    ++here.line;
    const bool after_pattern = graphs.size() % 2 == 1;
    if (content == "=>") {
      if (!after_pattern || arrow_seen) fail_at(here, "expected a pattern before '=>'");
      arrow_seen = true;
      continue;
    }
    if (content.starts_with("graph(") || content.starts_with("graph (")) {
      if (after_pattern && !arrow_seen)
        fail_at(here, "expected a line '=>' between a pattern and its replacement");
      arrow_seen = false;
      graphs.emplace_back(here.line - 1, '\n');
    } else if (graphs.empty() || arrow_seen) {
      if (content.empty()) continue;
      fail_at(here, "expected 'graph(' to begin a {}", arrow_seen ? "replacement" : "pattern");
    }
    graphs.back().append(line) += '\n';
  }
  if (graphs.empty()) fail_at(in_file(name), "the file has no rules");
  if (graphs.size() % 2 == 1) fail_at(here, "the last pattern has no replacement");

  for (size_t i = 0; i < graphs.size(); i += 2)
    add({parse_graph(graphs[i], name), parse_graph(graphs[i + 1], name)});
  return *this;
}

bool RuleSet::run(Graph& graph) const {
  bool changed = false;
  for (const Rule& rule : rules_) changed |= apply(*rule.pattern, *rule.replacement, rule.filter, graph);
  return changed;
}

}  // namespace braze::detail
