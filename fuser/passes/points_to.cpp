#include "fuser/passes/points_to.h"

#include <algorithm>

#include "fuser/passes/walk.h"

namespace braze::detail {
namespace {

constexpr size_t most_regions_per_value = 32;

bool is_container_op(const Node& node) {
  return node.kind == kinds::list_construct || node.kind == kinds::list_unpack ||
         node.kind == kinds::tuple_construct || node.kind == kinds::tuple_unpack;
}

bool may_refer_to_memory(const Type& type) {
  return !type.is_number() && type.kind != Kind::none && type.kind != Kind::string &&
         type.kind != Kind::device;
}

std::vector<int> with(std::vector<int> regions, int region) {
  regions.push_back(region);
  return regions;
}

}  // namespace

bool is_unknown_op(const Node& node, const Calls& calls) {
  if (!node.blocks().empty()) return !is_branch(node) && !is_loop(node);
  return !calls.overload(node) && !is_container_op(node) && node.kind != kinds::constant &&
         node.kind != kinds::guard && node.kind != kinds::block_end;
}

PointsTo::PointsTo(const Graph& graph, const Calls& calls) : regions_(graph) {
  add_region(true);
  for (const SsaValue* input : graph.inputs()) assign(input, {outside}, calls);
  visit(graph, calls);
  for (const SsaValue* value : assigned_) normalise(regions_[value]);
}

void PointsTo::visit(const Block& block, const Calls& calls) {
  for (const Node& node : block.nodes()) {
    if (is_unknown_op(node, calls)) {
      visit_unknown(node, calls);
    } else if (is_loop(node)) {
      visit_loop(node, calls);
    } else {
      for (const auto& inner : node.blocks()) visit(*inner, calls);
      const Overload* call = calls.overload(node);
      if (call && call->row->effect == Effect::stores) merge(regions_of(node.inputs()));
      for (size_t i = 0; i < node.output_count(); ++i)
        assign(node.output(i), results_of(node, i, calls), calls);
    }
  }
}

void PointsTo::visit_loop(const Node& node, const Calls& calls) {
  const Block& body = *node.blocks()[0];
  std::vector<int> from_earlier_trips;
  for (size_t i = 0; i < node.output_count(); ++i) {
    from_earlier_trips.push_back(add_region());
    const Regions carried = with(regions_[node.input(i + 2)], from_earlier_trips[i]);
    assign(body.input(i + 1), carried, calls);
    assign(node.output(i), carried, calls);
  }
  visit(body, calls);
  for (size_t i = 0; i < node.output_count(); ++i)
    merge(with(regions_[body.outputs()[i + 1]], from_earlier_trips[i]));
}

void PointsTo::visit_unknown(const Node& node, const Calls& calls) {
  merge(with(regions_of(node.inputs()), outside));
  for (const auto& inner : node.blocks()) {
    for (const SsaValue* input : inner->inputs()) assign(input, {outside}, calls);
    visit(*inner, calls);
    merge(with(regions_of(inner->outputs()), outside));
  }
  for (const SsaValue* output : node.outputs()) assign(output, {outside}, calls);
}

PointsTo::Regions PointsTo::results_of(const Node& node, size_t index, const Calls& calls) {
  if (!may_refer_to_memory(calls.type(node.output(index)))) return {};
  if (node.kind == kinds::constant) return {add_region(true)};
  if (is_branch(node))
    return regions_of(std::array{node.blocks()[0]->outputs()[index], node.blocks()[1]->outputs()[index]});
  if (node.kind == kinds::list_construct) return with(regions_of(node.inputs()), add_region());
  const Overload* call = calls.overload(node);
  if (!call) return regions_of(node.inputs());
  if (const auto destination = calls.destination(node, index)) return regions_[node.input(*destination)];

  switch (call->row->effect) {
    case Effect::view: {
      const Regions viewed = regions_[node.input(call->row->viewed_argument())];
      return call->row->returns_list ? with(viewed, add_region()) : viewed;
    }
    case Effect::holds:
    case Effect::stores: return with(regions_of(node.inputs()), add_region());
    case Effect::fresh:
    case Effect::acts:
    case Effect::updates: break;
  }
  return {add_region()};
}

PointsTo::Regions PointsTo::regions_of(std::span<SsaValue* const> values) const {
  Regions all;
  for (const SsaValue* value : values) all.insert(all.end(), regions_[value].begin(), regions_[value].end());
  return all;
}

void PointsTo::assign(const SsaValue* value, Regions regions, const Calls& calls) {
  if (!may_refer_to_memory(calls.type(value))) return;
  normalise(regions);
  if (regions.size() > most_regions_per_value) {
    merge(regions);
    regions.resize(1);
  }
  regions_[value] = std::move(regions);
  assigned_.push_back(value);
}

int PointsTo::add_region(bool shared) {
  parents_.push_back(region_limit());
  shared_.push_back(shared);
  return parents_.back();
}

int PointsTo::find(int region) {
  while (parents_[region] != region) region = parents_[region] = parents_[parents_[region]];
  return region;
}

void PointsTo::merge(const Regions& regions) {
  for (int region : regions) {
    // The lower number stands for both, so `outside` keeps its own.
    const int a = find(region), b = find(regions.front());
    const int kept = std::min(a, b), dropped = std::max(a, b);
    parents_[dropped] = kept;
    if (shared_[dropped]) shared_[kept] = true;
  }
}

void PointsTo::normalise(Regions& regions) {
  for (int& region : regions) region = find(region);
  std::sort(regions.begin(), regions.end());
  regions.erase(std::unique(regions.begin(), regions.end()), regions.end());
}

}  // namespace braze::detail
