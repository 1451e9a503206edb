#include "fuser/group/fuse.h"

#include <algorithm>
#include <unordered_map>

#include "fuser/group/grouping.h"
#include "fuser/group/nest_builder.h"
#include "fuser/group/prepare.h"

namespace braze::detail {
namespace {

/// The inputs that some step would read after, or while, another point overwrites them.
std::unordered_set<const SsaValue*> clobbered_inputs(const std::vector<Step>& steps) {
  std::unordered_set<const SsaValue*> clobbered;
  std::unordered_map<const SsaValue*, std::vector<Range>> written;
  const auto read = [&](const SsaValue* root, const Range& range) {
    const auto found = written.find(root);
    const auto meets = [&](const Range& other) { return other.meets(range); };
    if (found != written.end() && std::any_of(found->second.begin(), found->second.end(), meets))
      clobbered.insert(root);
  };
  for (const Step& step : steps) {
    if (step.product)
      for (SsaValue* operand : step.product->operands()) {
        const Window window = stored_window(operand).value();
        read(view_root(operand), Linear{window.offset, window.strides}.range(window.sizes));
      }
    std::vector<const Instr*> stores;
    for (const Instr& instr : step.nest.body) {
      if (instr.code != Code::store || step.buffers[instr.slot]->node()) continue;
      stores.push_back(&instr);
      written[step.buffers[instr.slot]].push_back(instr.reach(step.nest.sizes));
    }
    for (const Instr& load : step.nest.body) {
      const auto is_own = [&](const Instr* store) {
        return store->slot == load.slot && store->at == load.at && load.indirect.empty() &&
               store->indirect.empty();
      };
      if (load.code == Code::load && std::none_of(stores.begin(), stores.end(), is_own))
        read(step.buffers[load.slot], load.reach(step.nest.sizes));
    }
  }
  return clobbered;
}

Fusion attempt(Graph& graph, const FuseOptions& options, const std::unordered_set<const Node*>& staged,
               const Overwrites& overwrites) {
  Grouping grouping = group_primitives(graph, options, staged, overwrites);
  Fusion fusion;
  for (auto launch = grouping.launches.rbegin(); launch != grouping.launches.rend(); ++launch)
    fusion.steps.push_back(launch->product ? Step{launch->product} : build_step(launch->group));
  fusion.boundaries.assign(grouping.boundaries.rbegin(), grouping.boundaries.rend());
  return fusion;
}

Fusion with_write_backs(Graph& graph, const FuseOptions& options, const Overwrites& overwrites) {
  prepare_for_grouping(graph);
  std::vector<const Node*> write_backs;
  for (const Node& node : graph.nodes())
    if (node.prim == Prim::copy && !view_root(node.input(0))->node() && !overwrites.carrier(node))
      write_backs.push_back(&node);

  // Write-backs are first tried in place. Those that turn out to clobber something are staged; that changes
  // the groups, so if any others then clobber something, all are.
  std::unordered_set<const Node*> staged;
  for (int round = 0; round < 2 && !options.inputs_may_overlap; ++round) {
    Fusion fusion = attempt(graph, options, staged, overwrites);
    const std::unordered_set<const SsaValue*> clobbered = clobbered_inputs(fusion.steps);
    if (clobbered.empty()) return fusion;
    for (const Node* copy : write_backs)
      if (clobbered.contains(view_root(copy->input(0)))) staged.insert(copy);
  }
  return attempt(graph, options, {write_backs.begin(), write_backs.end()}, overwrites);
}

}  // namespace

Fusion fuse(Graph& graph, const FuseOptions& options) {
  Overwrites overwrites(graph, options.inputs_may_overlap);
  Fusion fusion;
  do fusion = with_write_backs(graph, options, overwrites);
  while (!overwrites.accept(fusion));
  return fusion;
}

}  // namespace braze::detail
