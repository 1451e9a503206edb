#include "api/module/results.h"

#include <algorithm>
#include <set>

#include "formats/torch/emitter.h"
#include "formats/torch/static_types.h"
#include "ir/graph/walk.h"
#include "ir/ops/alias_analysis.h"
#include "ir/ops/host_objects.h"

namespace braze::detail {
namespace {

using torch::is_dict, torch::Term;

const Type& value_type(const Type& dict) { return dict.elements[0].elements[1]; }
/// A tensor may be a key too, but as an output it would add to the gradients.
bool has_plain_keys(const Type& dict) { return !may_hold(Kind::tensor, dict.elements[0].elements[0]); }
bool holds_dict(const Type& type) { return is_dict(type) || std::ranges::any_of(type.elements, holds_dict); }

/// Emits `value` with each dict as the list of its values.
Term drop_keys(torch::Emitter& emitter, const Term& value, const Type& type) {
  if (!holds_dict(type)) return value;
  if (is_dict(type)) {
    const Term values =
        emitter.node("braze::dict_values", {value})->add_output(Type::list_of(value_type(type)));
    return drop_keys(emitter, values, values.type);
  }
  if (type.kind == Kind::list)
    return emitter.map(value, without_keys(type), [&](const Term& index) {
      return drop_keys(emitter, emitter.op("aten::__getitem__", {value, index}), type.elements[0]);
    });
  if (type.kind == Kind::tuple) {
    std::vector<Term> items = emitter.unpack(value, type.elements.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = drop_keys(emitter, items[i], type.elements[i]);
    return Term::tuple(std::move(items));
  }
  Node& branch = *emitter.node(kinds::branch, {emitter.op("aten::__is__", {value, Term()})});
  branch.add_block()->add_output(emitter.place({}));
  Block* const present = emitter.block = branch.add_block();
  const Term cast = emitter.node("prim::unchecked_cast", {value})->add_output(type.elements[0]);
  present->add_output(emitter.place(drop_keys(emitter, cast, type.elements[0])));
  emitter.block = branch.block();
  return branch.add_output(without_keys(type));
}

void add_leaves(const Datum& value, const Type& declared, const std::string& path, size_t& position,
                std::vector<ResultLeaf>& leaves) {
  if (!value.is_sequence()) return leaves.push_back({value, position++, path});
  const Type& type = declared.kind == Kind::optional ? declared.elements[0] : declared;
  for (size_t i = 0; i < value.items().size(); ++i) {
    const Datum& item = value.items()[i];
    const bool has_key = is_dict(type) && has_plain_keys(type);
    const std::string step = has_key ? text_of(item.items()[0]) : path.empty() ? "" : std::to_string(i);
    const Type element = is_dict(type)                                          ? value_type(type)
                         : type.kind == Kind::tuple && i < type.elements.size() ? type.elements[i]
                                                                                : torch::element_of(type);
    if (is_dict(type)) position += flatten({item.items()[0]}).size();
    add_leaves(is_dict(type) ? item.items()[1] : item, element, path + (path.empty() ? "" : ".") + step,
               position, leaves);
  }
}

/// `result`, and the values that it may be or hold.
std::set<const SsaValue*> sources_of(const SsaValue* result) {
  std::set<const SsaValue*> found;
  for (std::vector<const SsaValue*> pending{result}; !pending.empty();) {
    const SsaValue* value = pending.back();
    pending.pop_back();
    if (!holds_dict(value->type) || !found.insert(value).second || !value->node()) continue;
    const Node& node = *value->node();
    pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
    for (const auto& block : node.blocks())
      pending.insert(pending.end(), block->outputs().begin(), block->outputs().end());
  }
  return found;
}

const std::string* constant_key(const Node& setter) {
  const Node* key = setter.kind == "braze::dict_set" ? setter.input(1)->node() : nullptr;
  return key && key->kind == kinds::constant ? key->attribute<std::string>("value") : nullptr;
}

}  // namespace

Type without_keys(const Type& type) {
  if (is_dict(type)) return Type::list_of(without_keys(value_type(type)));
  Type result = type;
  for (Type& element : result.elements) element = without_keys(element);
  return result;
}

bool has_tensor_keys(const Type& type) {
  return (is_dict(type) && !has_plain_keys(type)) || std::ranges::any_of(type.elements, has_tensor_keys);
}

std::vector<ResultLeaf> result_leaves(const Method& method, std::span<const Datum> results) {
  std::vector<ResultLeaf> leaves;
  size_t position = 0;
  for (size_t i = 0; i < std::min(results.size(), method.result_count()); ++i)
    add_leaves(results[i], method.graph->outputs()[i]->type, {}, position, leaves);
  for (size_t i = 0; method.result_keys.size() == leaves.size() && i < leaves.size(); ++i)
    leaves[i].key = method.result_keys[i];
  return leaves;
}

std::shared_ptr<const Graph> without_keys(const std::shared_ptr<const Graph>& graph) {
  if (graph->outputs().empty() || !holds_dict(graph->outputs()[0]->type)) return graph;
  std::unique_ptr<Graph> copy = copy_graph(*graph);
  torch::Emitter emitter(*copy);
  emitter.location = copy->end().location;
  copy->end().set_input(0, emitter.place(drop_keys(emitter, copy->outputs()[0], graph->outputs()[0]->type)));
  return copy;
}

SpelledKeys spelled_keys(const Method& method) {
  const std::unique_ptr<Graph> copy = copy_graph(*method.graph);
  Graph& graph = *copy;
  const SsaValue* result = graph.outputs().at(0);
  const Type& type = result->type;
  if (const std::vector<std::string>& exported = method.result_keys;
      exported.size() == (type.kind == Kind::tuple ? type.elements.size() : 1) &&
      std::ranges::count(exported, "") < std::ssize(exported))
    return {exported, true};
  SpelledKeys spelled;
  const std::set<const SsaValue*> sources = sources_of(result);
  std::set<std::string> seen;
  for (const Node* node : all_nodes(graph))
    if (const std::string* key = constant_key(*node);
        key && sources.contains(node->input(0)) && seen.insert(*key).second)
      spelled.keys.push_back(*key);
  const Node* maker = result->node();
  const auto is_plain = [&](const Use& use) {
    return use.user == &graph.end() || use.user->kind == "braze::dict_at" ||
           (use.user->block() == &graph && constant_key(*use.user));
  };
  spelled.are_exact = is_dict(type) && value_type(type).is_tensor() && maker &&
                      maker->kind == kinds::list_construct && maker->inputs().empty() &&
                      std::ranges::all_of(result->uses(), is_plain);
  return spelled;
}

}  // namespace braze::detail
