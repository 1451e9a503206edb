#include "fuser/group/overwrites.h"

#include <algorithm>
#include <utility>

#include "fuser/group/prepare.h"
#include "ir/ops/builder/indexing.h"

namespace braze::detail {
namespace {

/// After so many groupings, every scatter gets a copy.
constexpr int most_rounds = 5;

bool same_strides(const Shape& sizes, const Shape& a, const Shape& b) {
  for (size_t d = 0; d < sizes.size(); ++d)
    if (sizes[d] > 1 && a[d] != b[d]) return false;
  return true;
}

Range range_of(SsaValue* view) {
  const Window window = stored_window(view).value();
  return Linear{window.offset, window.strides}.range(window.sizes);
}

/// The earliest scatter of a step, or null.
const Node* first_scatter(const Step& step) {
  const auto found =
      std::ranges::find_if(step.nodes, [](const Node* node) { return is_scatter(node->prim); });
  return found == step.nodes.end() ? nullptr : *found;
}

/// The ranges of each root that some steps read, or that they write.
class Ranges {
 public:
  void add(const SsaValue* root, const Range& range) { ranges_[root].push_back(range); }
  void add(SsaValue* view) { add(view_root(view), range_of(view)); }
  void add_reads(const Step& step) {
    if (step.product)
      for (SsaValue* operand : step.product->operands()) add(operand);
    for (const Instr& instr : step.nest.body)
      if (instr.code == Code::load) add(step.buffers[instr.slot], instr.reach(step.nest.sizes));
  }

  bool meet(const SsaValue* root, const Range& range) const {
    const auto found = ranges_.find(root);
    return found != ranges_.end() &&
           std::ranges::any_of(found->second, [&](const Range& r) { return r.meets(range); });
  }
  bool meet(SsaValue* view) const { return meet(view_root(view), range_of(view)); }

 private:
  std::unordered_map<const SsaValue*, std::vector<Range>> ranges_;
};

}  // namespace

std::unordered_set<const SsaValue*> clobbered_inputs(const std::vector<Step>& steps) {
  std::unordered_set<const SsaValue*> clobbered;
  Ranges written;
  for (const Step& step : steps) {
    if (step.product)
      for (SsaValue* operand : step.product->operands())
        if (written.meet(operand)) clobbered.insert(view_root(operand));
    std::vector<const Instr*> stores;
    for (const Instr& instr : step.nest.body) {
      if (instr.code != Code::store || step.buffers[instr.slot]->node()) continue;
      stores.push_back(&instr);
      written.add(step.buffers[instr.slot], instr.reach(step.nest.sizes));
    }
    for (const Instr& load : step.nest.body) {
      const auto is_own = [&](const Instr* store) {
        return store->slot == load.slot && store->at == load.at && load.indirect.empty() &&
               store->indirect.empty();
      };
      if (load.code == Code::load && std::ranges::none_of(stores, is_own) &&
          written.meet(step.buffers[load.slot], load.reach(step.nest.sizes)))
        clobbered.insert(step.buffers[load.slot]);
    }
  }
  return clobbered;
}

Overwrites::Overwrites(Graph& graph, bool inputs_may_overlap)
    : graph_(graph), inputs_may_overlap_(inputs_may_overlap) {
  for (Node& node : graph.nodes()) {
    if (is_scatter(node.prim)) scatters_.push_back({&node, node.output()->tensor().strides});
    if (node.prim == Prim::convolution)
      for (SsaValue* operand : node.operands()) laid_out_.insert(view_root(operand));
  }
  if (scatters_.empty()) return;
  for (Scatter& scatter : scatters_) by_result_[scatter.node->output()] = &scatter;
  for (SsaValue* output : graph.outputs()) results_.insert(view_root(output));
  laid_out_.insert(results_.begin(), results_.end());
  settle();
}

SsaValue* Overwrites::carrier(const Node& copy) const {
  const auto found = carriers_.find(&copy);
  return found == carriers_.end() ? nullptr : found->second;
}

bool Overwrites::can_overwrite(const Scatter& scatter) const {
  SsaValue* operand = scatter.node->input(0);
  const SsaValue *root = view_root(operand), *result = scatter.node->output();
  const std::optional<Window> window = stored_window(operand);
  if (!window || may_overlap_itself(window->sizes, window->strides)) return false;
  if (laid_out_.contains(result) && !same_strides(window->sizes, window->strides, scatter.strides))
    return false;
  if (!root->node()) return !inputs_may_overlap_;
  return is_scatter(root->prim()) && !results_.contains(root) &&
         root->tensor().numel() == operand->tensor().numel();
}

void Overwrites::copy_operand(Scatter& scatter) {
  if (std::exchange(scatter.copied, true)) return;
  interpose_clone(*scatter.node, 0);
  scatter.node->input(0)->type.tensor.strides = scatter.strides;
}

void Overwrites::place(Scatter& scatter) {
  if (!scatter.copied && !can_overwrite(scatter)) copy_operand(scatter);
  SsaValue* operand = scatter.node->input(0);
  const Window window = stored_window(operand).value();
  const auto earlier = by_result_.find(view_root(operand));
  const bool follows = earlier != by_result_.end();
  scatter.owner = follows ? earlier->second->owner : view_root(operand);
  scatter.offset = window.offset + (follows ? earlier->second->offset : 0);
  SsaValue* result = scatter.node->output();
  if (!laid_out_.contains(result)) result->type.tensor.strides = window.strides;
}

std::unordered_set<const SsaValue*> Overwrites::find_carriers() {
  std::unordered_set<const SsaValue*> carrying;
  carriers_.clear();
  for (const Node& copy : graph_.nodes()) {
    if (copy.prim != Prim::copy || view_root(copy.input(0))->node()) continue;
    SsaValue* source = copy.input(1)->prim() == Prim::clone ? copy.input(1)->node()->input(0) : copy.input(1);
    const auto found = by_result_.find(view_root(source));
    if (found == by_result_.end() || found->second->owner != view_root(copy.input(0))) continue;
    if (results_.contains(found->first)) continue;
    const std::optional<Window> from = stored_window(source), to = stored_window(copy.input(0));
    if (!from || from->offset + found->second->offset != to->offset ||
        !same_strides(to->sizes, from->strides, to->strides) ||
        found->first->tensor().numel() != source->tensor().numel())
      continue;
    carriers_[&copy] = view_root(source);
    for (SsaValue* link = view_root(source); link->node(); link = view_root(link->node()->input(0)))
      carrying.insert(link);
  }
  return carrying;
}

void Overwrites::settle() {
  for (Scatter& scatter : scatters_) place(scatter);
  const std::unordered_set<const SsaValue*> carrying = find_carriers();
  for (Scatter& scatter : scatters_) {
    place(scatter);
    if (scatter.owner->node() || carrying.contains(scatter.node->output())) continue;
    copy_operand(scatter);
    place(scatter);
  }
}

bool Overwrites::accept(Fusion& fusion) {
  if (scatters_.empty()) return true;
  bool is_right = true;
  Ranges later;
  for (auto step = fusion.steps.rbegin(); step != fusion.steps.rend(); ++step) {
    const Node* first = first_scatter(*step);
    if (!first) {
      later.add_reads(*step);
      continue;
    }
    const SsaValue* result = first->output();
    Scatter& scatter = *by_result_.at(result);
    SsaValue* operand = scatter.node->input(0);
    const bool is_needed_later = later.meet(operand);
    later.add_reads(*step);
    const bool is_needed = later.meet(operand);
    later.add(operand);
    if (!is_needed) continue;
    is_right = false;
    const bool is_small = scatter.node->input(1)->tensor().numel() < result->tensor().numel();
    if (!is_needed_later && is_small && isolated_.insert(scatter.node).second)
      interpose_clone(*scatter.node, 1);
    else
      copy_operand(scatter);
  }
  if (!is_right) {
    if (++rounds_ == most_rounds)
      for (Scatter& scatter : scatters_) copy_operand(scatter);
    settle();
    return false;
  }
  for (const auto& [copy, result] : carriers_)
    for (Step& step : fusion.steps)
      if (std::ranges::count(step.stored, result) != 0) step.nodes.push_back(copy);
  return true;
}

}  // namespace braze::detail
