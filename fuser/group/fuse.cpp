#include "fuser/group/fuse.h"

#include "fuser/group/grouping.h"
#include "fuser/group/prepare.h"

namespace braze::detail {
namespace {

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
    Fusion fusion = group_primitives(graph, options, staged, overwrites);
    const std::unordered_set<const SsaValue*> clobbered = clobbered_inputs(fusion.steps);
    if (clobbered.empty()) return fusion;
    for (const Node* copy : write_backs)
      if (clobbered.contains(view_root(copy->input(0)))) staged.insert(copy);
  }
  return group_primitives(graph, options, {write_backs.begin(), write_backs.end()}, overwrites);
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
