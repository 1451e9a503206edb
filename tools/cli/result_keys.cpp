#include "tools/cli/result_keys.h"

#include <algorithm>
#include <set>

#include "formats/torch/emitter.h"
#include "formats/torch/static_types.h"
#include "ir/graph/walk.h"
#include "ir/ops/alias_analysis.h"

namespace braze::detail::cli {
namespace {

using torch::is_dict, torch::Term;

const Type& value_type(const Type& dict) { return dict.elements[0].elements[1]; }
/// A tensor may be a key too, but as an output it would add to the gradients.
bool has_plain_keys(const Type& dict) { return !may_hold(Kind::tensor, dict.elements[0].elements[0]); }
bool holds_dict(const Type& type) { return is_dict(type) || std::ranges::any_of(type.elements, holds_dict); }

Type without_keys(const Type& type) {
  if (is_dict(type)) return Type::list_of(without_keys(value_type(type)));
  Type result = type;
  for (Type& element : result.elements) element = without_keys(element);
  return result;
}

/// Emits `value` with each dict as the list of its values. The list `keys`, unless it is None, gets a list
/// of keys for each dict, depth first.
Term drop_keys(torch::Emitter& emitter, const Term& value, const Type& type, const Term& keys) {
  if (!holds_dict(type)) return value;
  const auto part = [&](const char* op, const Type& element) {
    return Term(emitter.node(op, {value})->add_output(Type::list_of(element)));
  };
  if (is_dict(type)) {
    if (!keys.is_none() && has_plain_keys(type))
      emitter.op("aten::append", {keys, part("braze::dict_keys", type.elements[0].elements[0])});
    const Term values = part("braze::dict_values", value_type(type));
    return drop_keys(emitter, values, values.type, keys);
  }
  if (type.kind == Kind::list)
    return emitter.map(value, without_keys(type), [&](const Term& index) {
      return drop_keys(emitter, emitter.op("aten::__getitem__", {value, index}), type.elements[0], keys);
    });
  if (type.kind == Kind::tuple) {
    std::vector<Term> items = emitter.unpack(value, type.elements.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = drop_keys(emitter, items[i], type.elements[i], keys);
    return Term::tuple(std::move(items));
  }
  Node& branch = *emitter.node(kinds::branch, {emitter.op("aten::__is__", {value, Term()})});
  branch.add_block()->add_output(emitter.place({}));
  Block* const present = emitter.block = branch.add_block();
  const Term cast = emitter.node("prim::unchecked_cast", {value})->add_output(type.elements[0]);
  present->add_output(emitter.place(drop_keys(emitter, cast, type.elements[0], keys)));
  emitter.block = branch.block();
  return branch.add_output(without_keys(type));
}

std::string text_of_key(const Datum& key) { return key.is_number() ? to_string(key.number()) : key.string(); }

/// Walks a result as drop_keys did, and takes the next of `keys` at each dict.
void add_key_paths(const Datum& value, const Type& declared, const std::string& path,
                   std::vector<Datum>::const_iterator& keys, std::vector<std::string>& paths) {
  if (!value.is_sequence()) return paths.push_back(path);
  const Type& type = declared.kind == Kind::optional ? declared.elements[0] : declared;
  const std::vector<Datum>* own = is_dict(type) && has_plain_keys(type) ? &(keys++)->items() : nullptr;
  for (size_t i = 0; i < value.items().size(); ++i) {
    const std::string step = own ? text_of_key(own->at(i)) : path.empty() ? "" : std::to_string(i);
    const Type element = is_dict(type)              ? value_type(type)
                         : type.kind == Kind::tuple ? type.elements.at(i)
                                                    : torch::element_of(type);
    add_key_paths(value.items()[i], element, path + (path.empty() ? "" : ".") + step, keys, paths);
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

ResultKeys::ResultKeys(const Method& method, Graph& graph, bool keep)
    : type_(graph.outputs().at(0)->type), exported_(method.result_keys) {
  const size_t count = type_.kind == Kind::tuple ? type_.elements.size() : 1;
  if (exported_.size() == count && std::ranges::count(exported_, "") < std::ssize(exported_)) {
    spelled_ = exported_;
    is_exact_ = true;
  }
  if (!holds_dict(type_)) return;
  find_spelled(graph);
  torch::Emitter emitter(graph);
  emitter.location = graph.end().location;
  const Term keys = keep ? emitter.list({}, Type::list_of({})) : Term();
  graph.end().set_input(0, emitter.place(drop_keys(emitter, graph.outputs()[0], type_, keys)));
  if (keep) graph.add_output(keys.value);
  has_output_ = keep;
}

void ResultKeys::find_spelled(Graph& graph) {
  const SsaValue* result = graph.outputs()[0];
  const std::set<const SsaValue*> sources = sources_of(result);
  std::set<std::string> seen;
  for (const Node* node : all_nodes(graph))
    if (const std::string* key = constant_key(*node);
        key && sources.contains(node->input(0)) && seen.insert(*key).second)
      spelled_.push_back(*key);
  const Node* maker = result->node();
  const auto is_plain = [&](const Use& use) {
    return use.user == &graph.end() || use.user->kind == "braze::dict_at" ||
           (use.user->block() == &graph && constant_key(*use.user));
  };
  is_exact_ = is_dict(type_) && value_type(type_).is_tensor() && maker &&
              maker->kind == kinds::list_construct && maker->inputs().empty() &&
              std::ranges::all_of(result->uses(), is_plain);
}

std::vector<std::string> ResultKeys::of(const Datum& result, const Datum& last_output) const {
  std::vector<std::string> paths;
  if (has_output_) {
    auto keys = last_output.items().cbegin();
    add_key_paths(result, type_, {}, keys, paths);
    return paths;
  }
  const size_t count = flatten({result}).size();
  return exported_.size() == count ? exported_ : std::vector<std::string>(count);
}

std::string with_key(const std::string& name, const std::string& key) {
  return key.empty() ? name : fmt::format("{} ({})", name, key);
}

}  // namespace braze::detail::cli
