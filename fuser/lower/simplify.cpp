#include "fuser/lower/simplify.h"

#include <unordered_map>
#include <unordered_set>

#include "fuser/lower/rewrites.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

/// Nodes that say where results live, not what they are: no rewrite may touch them.
using Pinned = std::unordered_set<const Node*>;

void pin_views(SsaValue* value, Pinned& pinned) {
  for (; is_view(value->prim()); value = value->node()->input(0)) pinned.insert(value->node());
}

/// Puts a pinned clone under the views of each output, so that the values below are free to be merged.
std::vector<Node*> pin_memory(Graph& graph, Pinned& pinned) {
  for (Node& node : graph.nodes())
    if (node.prim == Prim::copy) pin_views(node.input(0), pinned);

  Builder builder(graph);
  std::unordered_map<const SsaValue*, SsaValue*> copies;
  std::vector<Node*> clones;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    std::vector<SsaValue*> chain{graph.outputs()[i]};
    if (!chain[0]->type.is_tensor()) continue;
    while (is_view(chain.back()->prim())) chain.push_back(chain.back()->node()->input(0));
    SsaValue* copied = nullptr;
    for (auto value = chain.rbegin(); value != chain.rend(); ++value) {
      SsaValue*& made = copies[*value];
      if (!made && !(*value)->node()) made = *value;
      if (!made && copied) {
        std::vector<SsaValue*> inputs = (*value)->node()->inputs();
        inputs[0] = copied;
        made = builder.copy(*(*value)->node(), inputs).value();
      } else if (!made) {
        // The clone sits by its value, which keeps it ahead of the write-backs.
        builder.insert_before((*value)->node()->next());
        builder.location = location_of(**value);
        made = clone(builder.wrap(*value), (*value)->tensor().strides).value();
        made->name = (*value)->name;
        clones.push_back(made->node());
        builder.insert_before(nullptr);
      }
      copied = made;
      pinned.insert(copied->node());
    }
    graph.end().set_input(i, copied);
  }
  return clones;
}

/// Lets a value be its clone's memory, if it is computed anyway and no other output has it.
void elide_clones(const std::vector<Node*>& clones) {
  std::unordered_set<const SsaValue*> taken;
  for (Node* clone : clones) {
    SsaValue* value = clone->input(0);
    SsaValue* root = view_root(value);
    const Prim prim = root->prim();
    const bool is_computed = (traits(prim).is_computed() && traits(prim).category != Category::duplicate) ||
                             is_scatter(prim) || prim == Prim::matmul;
    const TensorType& wanted = clone->output()->tensor();
    if (!is_computed || taken.contains(root) || root->tensor().numel() != wanted.numel()) continue;
    if (value == root && prim != Prim::matmul) {
      root->type = wanted;
    } else {
      const auto window = window_in_root(value, {root->tensor().sizes, root->tensor().strides});
      if (!window || window->offset != 0) continue;
      bool same = true;
      for (size_t d = 0; d < wanted.sizes.size(); ++d)
        same &= wanted.sizes[d] == 1 || window->strides[d] == wanted.strides[d];
      if (!same) continue;
    }
    taken.insert(root);
    if (value->name.empty()) value->name = clone->output()->name;
    clone->output()->replace_all_uses_with(value);
  }
}

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Equal for nodes that give equal values; empty for one that is never merged.
std::string identity_of(const Node& node) {
  if (traits(node.prim).has_effect || node.output_count() != 1) return {};
  const bool has_many_kinds =
      node.prim == Prim::none || node.prim == Prim::detach || node.prim == Prim::with_gradient;
  std::string key = has_many_kinds ? node.kind : "";
  for (const auto part :
       {int(node.prim), int(node.pointwise), int(node.reduction), int(node.output()->type.kind)})
    key += static_cast<char>(part);
  for (const SsaValue* input : node.inputs()) append_bytes(key, input->id());
  if (node.kind != kinds::constant) return key;

  if (is_parameter(node)) return {};
  if (const auto* number = node.attribute<Scalar>("value")) {
    append_bytes(key, number->bits());
  } else if (const auto* ints = node.attribute<Shape>("value")) {
    for (const int64_t value : *ints) append_bytes(key, value);
  } else if (const auto* text = node.attribute<std::string>("value")) {
    key += *text;
  } else if (const auto* tensor = node.attribute<HostTensor>("value"); tensor && tensor->type().rank() == 0) {
    append_bytes(key, tensor->dtype());
    append_bytes(key, tensor->get(0).bits());
  } else {
    return {};
  }
  return key;
}

/// One forward sweep that merges and rewrites. Replaced nodes stay, unused, until dead code is removed.
class Sweep {
 public:
  Sweep(Graph& graph, const ConstantFolder& fold, const SimplifyOptions& options)
      : graph_(graph), builder_(graph), fold_(fold), options_(options) {}

  void run(const Pinned& pinned) {
    seen_.reserve(graph_.nodes().size());
    for (auto node = graph_.nodes().begin(); node != graph_.nodes().end();) {
      const int first_new = graph_.id_limit();
      SsaValue* value = node->output();
      const bool is_dead = value->uses().empty() && !is_required_check(*node);
      SsaValue* simpler = pinned.contains(&*node) || is_dead ? nullptr : simplify(*node);
      if (!simpler) {
        ++node;
        continue;
      }
      if (simpler->id() >= first_new && simpler->name.empty()) simpler->name = value->name;
      value->replace_all_uses_with(simpler);
      if (is_required_check(*node)) node->set_attribute("required", Scalar(0));  // Its stand-in sees to that.
      replaced_.resize(graph_.id_limit());
      replaced_[value->id()] = simpler;
      // What the rewrite made is simplified next.
      while (node != graph_.nodes().begin() && std::prev(node)->output()->id() >= first_new) --node;
    }
  }

 private:
  SsaValue* simplify(Node& node) {
    if (std::string key = identity_of(node); !key.empty()) {
      SsaValue* first = seen_.emplace(std::move(key), node.output()).first->second;
      while (first->id() < replaced_.size() && replaced_[first->id()]) first = replaced_[first->id()];
      if (first != node.output()) return first;
    }
    if (node.prim == Prim::none) return nullptr;
    builder_.insert_before(&node);
    builder_.location = node.location;
    return rewrite(node, builder_, fold_, options_).value();
  }

  Graph& graph_;
  Builder builder_;
  const ConstantFolder& fold_;
  const SimplifyOptions& options_;
  std::unordered_map<std::string, SsaValue*> seen_;
  std::vector<SsaValue*> replaced_;  ///< By value.
};

}  // namespace

void simplify(Graph& graph, const ConstantFolder& fold, const SimplifyOptions& options) {
  Pinned pinned;
  const std::vector<Node*> clones = pin_memory(graph, pinned);
  Sweep(graph, fold, options).run(pinned);
  elide_clones(clones);
  remove_dead_primitives(graph);
}

void remove_dead_primitives(Graph& graph) {
  for (auto next = graph.nodes().end(); next != graph.nodes().begin();) {
    Node& node = *std::prev(next);
    const bool is_pure = node.prim == Prim::none
                             ? node.kind == kinds::constant || node.kind == kinds::list_construct
                             : !traits(node.prim).has_effect;
    if (is_pure && node.output()->uses().empty() && !is_required_check(node))
      node.destroy();
    else
      --next;
  }
}

}  // namespace braze::detail
