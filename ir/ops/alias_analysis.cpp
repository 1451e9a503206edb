#include "ir/ops/alias_analysis.h"

#include <algorithm>
#include <unordered_set>

#include "ir/graph/walk.h"

namespace braze::detail {
namespace {

constexpr size_t most_regions_per_value = 32;

bool may_refer_to_memory(const Type& type) {
  return !type.is_number() && type.kind != Kind::none && type.kind != Kind::string &&
         type.kind != Kind::device;
}

/// Whether the results of a call in its functional or in-place form may be, view or hold an argument.
bool may_return(const Overload& call, size_t argument) {
  if (call.form == Form::in_place) return argument == 0;
  switch (call.row->effect) {
    case Effect::view: return argument == call.row->viewed_argument();
    case Effect::holds:
    case Effect::stores: return true;
    case Effect::fresh:
    case Effect::acts:
    case Effect::updates: break;
  }
  return false;
}

}  // namespace

bool may_hold(Kind kind, const Type& type) {
  return type.kind == Kind::unknown || type.kind == kind ||
         std::ranges::any_of(type.elements, [&](const Type& element) { return may_hold(kind, element); });
}

AliasAnalysis::AliasAnalysis(const Graph& graph) : calls_(graph), regions_(graph), made_from_(graph) {
  add_region(true);
  for (const SsaValue* input : graph.inputs()) assign(input, {}, {outside});
  visit(graph);
  for (const SsaValue* value : assigned_) normalise(regions_[value]);
  writers_.resize(region_limit());
  for (const Node* node : nodes_)
    for (int region : written_by(*node)) writers_[region].push_back(node);
}

void AliasAnalysis::visit(const Block& block) {
  for (const Node& node : block.nodes()) {
    nodes_.push_back(&node);
    if (calls_.is_unknown(node)) {
      visit_unknown(node);
    } else if (is_loop(node)) {
      visit_loop(node);
    } else {
      for (const auto& inner : node.blocks()) visit(*inner);
      const Overload* call = calls_.overload(node);
      if (call && call->row->effect == Effect::stores) merge(regions_of(node.inputs()));
      for (size_t i = 0; i < node.output_count(); ++i) visit_output(node, i);
    }
  }
}

void AliasAnalysis::visit_loop(const Node& node) {
  const Block& body = *node.blocks()[0];
  std::vector<int> from_earlier_trips;
  for (size_t i = 0; i < node.output_count(); ++i) {
    from_earlier_trips.push_back(add_region());
    for (const SsaValue* carried : {body.input(i + 1), node.output(i)}) {
      assign(carried, {node.input(i + 2)}, {from_earlier_trips[i]});
      made_from_[body.outputs()[i + 1]].push_back(carried);
    }
  }
  visit(body);
  for (size_t i = 0; i < node.output_count(); ++i)
    merge(regions_of({body.outputs()[i + 1]}, {from_earlier_trips[i]}));
}

void AliasAnalysis::visit_unknown(const Node& node) {
  merge(regions_of(node.inputs(), {outside}));
  for (const auto& inner : node.blocks()) {
    for (const SsaValue* input : inner->inputs()) assign(input, {}, {outside});
    visit(*inner);
    merge(regions_of(inner->outputs(), {outside}));
  }
  const std::span<const Overload> calls = candidates(node);
  Values sources;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const auto returns = [&](const Overload& call) {
      return may_return(call, i) || node.inputs().size() > call.row->parameters.size();  // An `out=` form.
    };
    if (calls.empty() || !node.input(i)->type.is_tensor() || std::ranges::any_of(calls, returns))
      sources.push_back(node.input(i));
  }
  for (const SsaValue* output : node.outputs()) assign(output, sources, {outside});
}

void AliasAnalysis::visit_output(const Node& node, size_t index) {
  const SsaValue* output = node.output(index);
  if (!may_refer_to_memory(calls_.type(output))) return;
  if (node.kind == kinds::constant) return assign(output, {}, {add_region(true)});
  if (is_branch(node))
    return assign(output, {node.blocks()[0]->outputs()[index], node.blocks()[1]->outputs()[index]});
  if (node.kind == kinds::list_construct) return assign(output, node.inputs(), {add_region()});
  const Overload* call = calls_.overload(node);
  if (!call) return assign(output, node.inputs());
  // may_change() follows lists through more ops, since in PyTorch a gradient may be one of its cotangents.
  if (call->row->effect != Effect::fresh || call->form != Form::functional)
    for (const SsaValue* input : node.inputs())
      if (!input->type.is_tensor() || call->form == Form::out) made_from_[input].push_back(output);
  if (const auto destination = calls_.destination(node, index))
    return assign(output, {node.input(*destination)});

  Values sources;
  for (size_t i = 0; i < node.inputs().size(); ++i)
    if (may_return(*call, i)) sources.push_back(node.input(i));
  const bool is_one_view = call->row->effect == Effect::view && !call->row->returns_list;
  assign(output, sources, is_one_view ? Regions() : Regions{add_region()});
}

AliasAnalysis::Regions AliasAnalysis::regions_of(const Values& values, Regions others) const {
  for (const SsaValue* value : values)
    others.insert(others.end(), regions_[value].begin(), regions_[value].end());
  return others;
}

void AliasAnalysis::assign(const SsaValue* value, const Values& sources, Regions own) {
  if (!may_refer_to_memory(calls_.type(value))) return;
  for (const SsaValue* source : sources) made_from_[source].push_back(value);
  Regions regions = regions_of(sources, std::move(own));
  normalise(regions);
  if (regions.size() > most_regions_per_value) {
    merge(regions);
    regions.resize(1);
  }
  regions_[value] = std::move(regions);
  assigned_.push_back(value);
}

int AliasAnalysis::add_region(bool shared) {
  parents_.push_back(region_limit());
  shared_.push_back(shared);
  return parents_.back();
}

int AliasAnalysis::find(int region) {
  while (parents_[region] != region) region = parents_[region] = parents_[parents_[region]];
  return region;
}

void AliasAnalysis::merge(const Regions& regions) {
  for (int region : regions) {
    // The lower number stands for both, so `outside` keeps its own.
    const int a = find(region), b = find(regions.front());
    const int kept = std::min(a, b), dropped = std::max(a, b);
    parents_[dropped] = kept;
    if (shared_[dropped]) shared_[kept] = true;
  }
}

void AliasAnalysis::normalise(Regions& regions) {
  for (int& region : regions) region = find(region);
  std::ranges::sort(regions);
  regions.erase(std::unique(regions.begin(), regions.end()), regions.end());
}

/// The overloads that `node` may turn out to call.
std::span<const Overload> AliasAnalysis::candidates(const Node& node) const {
  const Overload* call = calls_.overload(node);
  return call ? std::span(call, 1) : overloads_named(node.kind);
}

bool AliasAnalysis::may_alias(const SsaValue* a, const SsaValue* b) const {
  return std::ranges::find_first_of(regions_[a], regions_[b]) != regions_[a].end();
}

bool AliasAnalysis::may_be_shared(const SsaValue* value) const {
  return std::ranges::any_of(regions(value), [&](int region) { return is_shared(region); });
}

std::vector<int> AliasAnalysis::written_by(const Node& node) const {
  if (calls_.is_unknown(node)) return {outside};
  Values written;
  if (const Overload* call = calls_.overload(node))
    for (size_t i = 0; i < node.inputs().size(); ++i)
      if (call->writes(i, node.inputs().size())) written.push_back(node.input(i));
  return regions_of(written);
}

bool AliasAnalysis::may_be_written(const SsaValue* value) const {
  return std::ranges::any_of(regions(value), [&](int region) { return !writers(region).empty(); });
}

bool AliasAnalysis::may_change(Kind kind, const SsaValue* start) const {
  const auto changes = [&](const Use& use) {
    const Node& user = *use.user;
    if (user.kind == "aten::extend" && use.index == 1 && !may_hold(Kind::tensor, user.input(1)->type))
      return false;  // Its elements are only copied.
    return std::ranges::any_of(candidates(user), [&](const Overload& call) {
      return call.row->effect == Effect::stores || call.writes(use.index, user.inputs().size());
    });
  };
  std::unordered_set<const SsaValue*> seen;
  for (std::vector<const SsaValue*> pending{start}; !pending.empty();) {
    const SsaValue* value = pending.back();
    pending.pop_back();
    if (!may_hold(kind, value->type) || !seen.insert(value).second) continue;
    if (std::ranges::any_of(value->uses(), changes)) return true;
    pending.insert(pending.end(), made_from_[value].begin(), made_from_[value].end());
  }
  return false;
}

bool AliasAnalysis::has_side_effects(const Node& node) const {
  if (const Overload* call = calls_.overload(node))
    return call->row->effect == Effect::acts || call->row->is_random;
  return node.kind == kinds::guard || calls_.is_unknown(node);
}

}  // namespace braze::detail
