// Grouping decides which kernel computes each value.
//
// Take `y = exp(x - amax(x, 1))`. The graph is swept once, from its end. `y` is a result, so it must be
// stored: a new Group gets a loop for each of its dimensions, and *wants* `y` at the index (i, j). That is an
// Instance. When the sweep reaches a node, all groups that want its value are known, and each instance is
// resolved:
//
//   - It is *computed*, and the group then wants the node's operands. `exp` and `sub` want theirs at (i, j),
//     or at (i, 0) where they broadcast. A view only changes the index (space.h). `amax` makes j the inner
//     axis.
//   - Or it is *loaded*. The value must then be in memory: an input such as `x` is, and any other is stored
//     by the earliest group that uses it, by a group that has loops of its sizes already, or by a new group.
//
// A value is loaded where a group cannot compute it (a reduction along other axes, a library call), or should
// not (policy.h: the work would be repeated too often, or the kernel is full). New groups run before all old
// ones, and a group only stores for later ones, so no cycle can arise. build_step then writes each group
// out as a Nest.

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_set>

#include "fuser/group/group.h"
#include "fuser/group/overwrites.h"
#include "fuser/group/policy.h"
#include "fuser/group/prepare.h"
#include "ir/ops/builder/indexing.h"

namespace braze::detail {
namespace {

/// An instance in a launch's group. A greater launch number runs earlier.
struct Demand {
  int launch;
  int instance;
};

/// What the part of the graph that has been swept needs of one value.
struct Needs {
  std::vector<Demand> demands;
  bool memory = false;         ///< It must be in a buffer of its own.
  const Node* copy = nullptr;  ///< It must be written to the destination of this copy.
  int before = -1;             ///< Either must happen earlier than this launch.
  std::string_view reason;
};

/// The demands for one value that are neither computed nor loaded yet.
struct Pending {
  std::map<int, std::vector<Demand>> by_launch;
  std::string_view why;  ///< The reason that they are not computed.
};

/// A library call, or else a group, with what decides which other stores that takes.
struct Launch {
  const Node* product;
  Group group;
  int call = 0;  ///< Of the surface op that its latest store comes from.
  bool closed = false;
  ExpectedWork expected_work;
};

Region own_region(SsaValue* value) { return {value, {value->tensor().sizes, value->tensor().strides}}; }

/// Decides where each value of a prepared graph is computed.
class Sweep {
 public:
  Sweep(Graph& graph, const FuseOptions& options, const Overwrites& overwrites)
      : graph_(graph), across_ops_(options.across_ops), overwrites_(overwrites) {
    if (options.joins_long_softmax) long_rows_ = long_softmax_rows(graph, estimates_);
  }

  /// The `staged` write-backs go through a temporary, in launches of their own at the very end.
  Fusion run(const std::unordered_set<const Node*>& staged) && {
    for (SsaValue* output : graph_.outputs())
      if (output->type.is_tensor()) require_memory(view_root(output), -1, {});
    for (const Node& node : graph_.nodes())
      if (staged.contains(&node)) stage(node);
    for (const bool late : {true, false})
      for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node)
        if (node->prim != Prim::none && !staged.contains(&*node) && is_late(node->output()) == late)
          visit(*node);
    for (size_t i = graph_.input_count(); i-- > 0;) load_all(graph_.input(i), own_region(graph_.input(i)));
    Fusion fusion{.boundaries = {boundaries_.rbegin(), boundaries_.rend()}};
    for (auto launch = launches_.rbegin(); launch != launches_.rend(); ++launch)
      fusion.steps.push_back(launch->product ? Step{launch->product} : build_step(launch->group));
    return fusion;
  }

 private:
  Group& group(int launch) { return launches_[launch].group; }

  Needs& needs(const SsaValue* value) {
    if (needs_.size() <= value->id()) needs_.resize(graph_.id_limit());
    return needs_[value->id()];
  }

  /// Clones that the sweep adds are estimated, and swept, with what they copy.
  const SsaValue* original(const SsaValue* value) const {
    while (value->id() >= estimated_) value = value->node()->input(0);
    return value;
  }

  const Estimate& estimate_of(const SsaValue* value) const { return estimates_[original(value)]; }
  bool is_late(const SsaValue* value) const { return late_[original(value)]; }

  int add_launch(const Node* product = nullptr) {
    launches_.push_back({product, Group(long_rows_)});
    return static_cast<int>(launches_.size()) - 1;
  }

  void require_memory(SsaValue* root, int before, std::string_view why) {
    Needs& own = needs(root);
    own.memory = true;
    own.before = std::max(own.before, before);
    if (own.reason.empty()) own.reason = why;
  }

  /// Enters the instances that a group has just come to want, from `first` on.
  void publish(int launch, size_t first) {
    const std::vector<Instance>& instances = group(launch).instances;
    for (size_t i = first; i < instances.size(); ++i)
      needs(instances[i].value).demands.push_back({launch, static_cast<int>(i)});
  }

  void load(const Demand& demand, const Region& region, std::string_view why) {
    group(demand.launch).load(demand.instance, region);
    require_memory(region.root, demand.launch, why);
  }

  void load_all(SsaValue* value, const Region& region, std::string_view why = {}) {
    for (const Demand& demand : std::exchange(needs(value).demands, {})) load(demand, region, why);
  }

  void compute(const Demand& demand, std::optional<int> operand_index = {}) {
    Group& it = group(demand.launch);
    const size_t first = it.instances.size();
    if (operand_index)
      it.compute_from(demand.instance, *operand_index);
    else
      it.compute(demand.instance);
    publish(demand.launch, first);
    const Prim prim = it.instances[demand.instance].value->prim();
    const std::vector<int>& operands = it.instances[demand.instance].operands;
    if ((prim == Prim::reduce || prim == Prim::cat) && !operands.empty())
      offer_frame({demand.launch, operands[0]});
  }

  void stage(const Node& copy) {
    SsaValue* source = copy.input(1);
    if (source->tensor().numel() == 0) return;
    const Demand demand = start_group(source, source->tensor());
    launches_[demand.launch].closed = true;
    load(demand, own_region(source), reason::overwritten);
    group(demand.launch).store(demand.instance, destination(copy), &copy);
  }

  static Region destination(const Node& copy) {
    return {view_root(copy.input(0)), stored_window(copy.input(0)).value()};
  }

  void visit(Node& node) {
    SsaValue* value = node.output();
    if (value->tensor().numel() == 0) return;
    if (node.prim == Prim::copy) {
      if (SsaValue* scatter = overwrites_.carrier(node)) return require_memory(scatter, -1, {});
      Needs& source = needs(node.input(1));
      const SsaValue* root = view_root(node.input(0));
      source.copy = &node;
      if (root->node()) source.before = std::max(source.before, first_reader(root));
      return;
    }
    const Needs& own = needs(value);
    const auto sees_all = [&](const Demand& demand) {
      return group(demand.launch).sees_all(demand.instance);
    };
    if (is_required_check(node) && std::ranges::none_of(own.demands, sees_all))
      require_memory(value, -1, reason::checked);
    if (own.demands.empty() && !own.memory && !own.copy) return;
    if (is_view(node.prim)) return visit_view(node);
    if (is_library_call(node.prim)) return visit_product(node);
    if (is_scatter(node.prim)) return visit_scatter(node);
    if (node.prim == Prim::empty) {
      load_all(value, own_region(value));
      if (own.before >= 0) boundaries_.push_back({value, reason::assembled});
    } else if (node.prim == Prim::literal && !is_source(value)) {
      load_all(value, own_region(value));
    } else {
      visit_computed(node);
    }
  }

  int first_reader(const SsaValue* value) {
    int first = needs(value).before;
    for (const Demand& demand : needs(value).demands) first = std::max(first, demand.launch);
    return first;
  }

  void visit_product(const Node& node) {
    load_all(node.output(), own_region(node.output()));
    if (needs(node.output()).before >= 0) boundaries_.push_back({node.output(), reason::product_writes});
    const int launch = add_launch(&node);
    for (SsaValue* operand : node.operands())
      require_memory(view_root(operand), launch, reason::product_reads);
  }

  /// The launch of the scatter that alone uses this one, if that can carry out both.
  std::optional<int> next_scatter(const Node& node) {
    const int launch = needs(node.output()).before;
    const auto& uses = node.output()->uses();
    if (launch < 0 || uses.size() != 1 || !is_scatter(uses[0].user->prim) ||
        uses[0].user->input(0) != node.output() || overwrites_.loads_source(node) ||
        overwrites_.loads_source(*uses[0].user) || is_kept_apart(node, launch) ||
        !group(launch).can_scatter_first(node))
      return std::nullopt;
    return launch;
  }

  void visit_scatter(const Node& node) {
    load_all(node.output(), own_region(node.output()));
    const std::optional<int> shared = next_scatter(node);
    if (!shared && needs(node.output()).before >= 0)
      boundaries_.push_back({node.output(), reason::scattered});
    const int launch = shared ? *shared : add_launch();
    launches_[launch].call = node.location.call;
    launches_[launch].closed = true;
    const size_t own = group(launch).instances.size();
    const int source = group(launch).scatter(node);
    publish(launch, own + 1);
    if (overwrites_.loads_source(node)) {
      needs(node.input(1)).demands.clear();
      load({launch, source}, own_region(node.input(1)), reason::overwritten);
    }
    require_memory(view_root(node.input(0)), launch, reason::scattered);
  }

  void visit_view(Node& node) {
    SsaValue* value = node.output();
    const std::vector<Demand> demands = needs(value).demands;
    // A reshape of what is in memory anyway is a matter of strides, and splits no axis.
    SsaValue* root = node.prim == Prim::reshape ? view_root(value) : nullptr;
    if (root && (!root->node() || is_scatter(root->prim()) || is_library_call(root->prim())))
      if (const auto window = stored_window(value)) return load_all(value, {root, *window});

    const auto indices = operand_indices(demands);
    if (indices.size() == demands.size()) {
      for (size_t i = 0; i < demands.size(); ++i) compute(demands[i], indices[i]);
      return;
    }
    if (!stored_window(value)) interpose_clone(node, 0);
    load_all(value, {view_root(value), stored_window(value).value()}, reason::reshaped);
  }

  /// The operand index of each demand, up to the first that has none.
  std::vector<int> operand_indices(const std::vector<Demand>& demands) {
    std::vector<int> indices;
    for (const Demand& demand : demands) {
      const auto index = group(demand.launch).operand_index(demand.instance);
      if (!index) break;
      indices.push_back(*index);
    }
    return indices;
  }

  /// Whether fusion across ops is off, and `node` comes from another op than the group.
  bool is_kept_apart(const Node& node, int launch) const {
    return !across_ops_ && launches_[launch].call != node.location.call;
  }

  /// Why one group should not compute `node` for these demands of its own; empty if it should.
  std::string_view objection(const Node& node, const std::vector<Demand>& demands) {
    if (is_source(node.output())) return {};
    if (is_kept_apart(node, demands[0].launch)) return reason::unfused;
    const Group& it = group(demands[0].launch);
    if (!it.has_room(node, demands.size())) return reason::full;
    std::vector<int> indices;
    for (const Demand& demand : demands) indices.push_back(it.instances[demand.instance].index);
    return repeats_too_much(node, estimate_of(node.output()), it.space, indices) ? reason::repeated : "";
  }

  /// Resolves demands by computing; false if the node is a reduction that does not suit their group.
  bool try_compute(const Node& node, const std::vector<Demand>& demands) {
    const bool maps_index = is_sweep(node.prim) || node.prim == Prim::flip;
    const std::vector<int> indices = maps_index ? operand_indices(demands) : std::vector<int>();
    if (maps_index && indices.size() < demands.size()) return false;
    for (size_t i = 0; i < demands.size(); ++i)
      compute(demands[i], maps_index ? std::optional(indices[i]) : std::nullopt);
    return true;
  }

  /// Computes the value inside the groups that want it, if it can; else stores it once and has them load it.
  void visit_computed(const Node& node) {
    SsaValue* value = node.output();
    Needs& own = needs(value);
    const bool must_store = own.memory || own.copy;
    Pending pending{.why = must_store ? reason::result : reason::shared};
    for (const Demand& demand : std::exchange(own.demands, {}))
      pending.by_launch[demand.launch].push_back(demand);

    const bool suits_inlining =
        pending.by_launch.size() == 1 || is_worth_recomputing(value, estimate_of(value));
    if (is_source(value) || (!must_store && suits_inlining)) compute_in_every_user(node, pending);
    if (pending.by_launch.empty() && !must_store) return;

    const std::optional<Demand> in_user = compute_in_first_user(node, pending);
    for (const auto& [launch, demands] : pending.by_launch)
      for (const Demand& demand : demands) load(demand, own_region(value), pending.why);
    store(value, in_user ? *in_user : find_home(node));
  }

  /// Does nothing if any group objects, since the value is then stored for that one anyway.
  void compute_in_every_user(const Node& node, Pending& pending) {
    for (const auto& [launch, demands] : pending.by_launch) {
      pending.why = objection(node, demands);
      if (!pending.why.empty()) return;
    }
    std::erase_if(pending.by_launch, [&](const auto& entry) { return try_compute(node, entry.second); });
    pending.why = node.prim == Prim::scan ? reason::scan : reason::reduction;
  }

  /// The first group to want a value may as well store it, if it visits each element once. Gives the instance
  /// to store.
  std::optional<Demand> compute_in_first_user(const Node& node, Pending& pending) {
    if (pending.by_launch.empty()) return std::nullopt;
    const auto first = std::prev(pending.by_launch.end());
    const auto& [launch, demands] = *first;
    if (launch <= needs(node.output()).before) return std::nullopt;
    if (const std::string_view against = objection(node, demands); !against.empty()) {
      pending.why = against;
      return std::nullopt;
    }
    const std::optional<Demand> whole = covering(node, demands);
    if (!whole || !try_compute(node, demands)) {
      if (node.prim == Prim::reduce) pending.why = reason::reduction;
      return std::nullopt;
    }
    pending.why = reason::shared;
    pending.by_launch.erase(first);
    return whole;
  }

  void store(SsaValue* value, const Demand& home) {
    const Needs& own = needs(value);
    if (own.memory) group(home.launch).store(home.instance, own_region(value), nullptr);
    if (own.copy) group(home.launch).store(home.instance, destination(*own.copy), own.copy);
    if (!own.reason.empty()) boundaries_.push_back({value, own.reason});
    offer_frame(home);
  }

  /// A demand that visits each element once, or will do once a reduction has made its spare axes the row.
  std::optional<Demand> covering(const Node& node, const std::vector<Demand>& demands) {
    for (const Demand& demand : demands) {
      Group& it = group(demand.launch);
      if (it.covers(demand.instance)) return demand;
      // Statistics that are stored beside what they normalise are visited once a row, not once a point.
      if (const Node* reduction = estimate_of(node.output()).reduction; reduction && demands.size() == 1)
        if (it.make_rows(demand.instance, *reduction)) return demand;
    }
    return std::nullopt;
  }

  /// Lets later stores of this frame join the instance's group.
  void offer_frame(const Demand& demand) {
    Group& it = group(demand.launch);
    if (launches_[demand.launch].closed || !it.covers(demand.instance)) return;
    const auto [entry, is_new] =
        frames_.emplace(frame_of(it.instances[demand.instance].value->tensor()), demand);
    if (entry->second.launch < demand.launch) entry->second = demand;
  }

  Demand start_group(SsaValue* value, const TensorType& layout) {
    const int launch = add_launch();
    Group& it = group(launch);
    const int index = it.space.add_axes(layout, all_dims(layout.rank()), Role::outer, Index(layout.rank()));
    return {launch, it.want(value, index, -1, false)};
  }

  /// Wants `node` in a group that already has loops of its frame, if that group can take it.
  std::optional<Demand> join_group(const Node& node, const TensorType& layout) {
    const auto found = frames_.find(frame_of(layout));
    if (found == frames_.end() || found->second.launch <= needs(node.output()).before) return std::nullopt;
    const auto [launch, peer] = found->second;
    Group& it = group(launch);
    if (is_kept_apart(node, launch) || !it.covers(peer) || !it.has_room(node, 2) ||
        !launches_[launch].expected_work.allow(estimate_of(node.output())))
      return std::nullopt;
    return Demand{launch, it.want_beside(node.output(), peer)};
  }

  /// Computes a value that must be stored and that no group is computing already.
  Demand find_home(const Node& node) {
    SsaValue* value = node.output();
    const Needs& own = needs(value);
    const TensorType& layout = own.memory ? value->tensor() : own.copy->input(0)->tensor();
    std::optional<Demand> home = is_source(value) ? std::nullopt : join_group(node, layout);
    if (!home || !try_compute(node, {*home})) {
      home = start_group(value, layout);
      try_compute(node, {*home});
    }
    launches_[home->launch].call = node.location.call;
    launches_[home->launch].expected_work.add(estimate_of(value));
    return *home;
  }

  Graph& graph_;
  const bool across_ops_;
  const Overwrites& overwrites_;
  const int estimated_ = graph_.id_limit();
  const ValueTable<Estimate> estimates_ = estimate(graph_);
  const ValueTable<bool> late_ = closing_reductions(graph_);
  Shape long_rows_;
  std::deque<Needs> needs_;  ///< By value; a deque, so that adding a clone leaves references valid.
  std::map<Shape, Demand> frames_;
  std::deque<Launch> launches_;  ///< The last to run comes first.
  std::vector<Boundary> boundaries_;
};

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
    Fusion fusion = Sweep(graph, options, overwrites).run(staged);
    const std::unordered_set<const SsaValue*> clobbered = clobbered_inputs(fusion.steps);
    if (clobbered.empty()) return fusion;
    for (const Node* copy : write_backs)
      if (clobbered.contains(view_root(copy->input(0)))) staged.insert(copy);
  }
  return Sweep(graph, options, overwrites).run({write_backs.begin(), write_backs.end()});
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
