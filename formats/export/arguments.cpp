#include "formats/export/arguments.h"

#include <algorithm>

#include "ir/base/limits.h"

namespace braze::detail::torch {
namespace {

using Syntax = Expression::Form;

/// The keys or field names of a container's items, which each kind of container records in its own way.
Json names_of_items(const Json& spec, const Json& module) {
  const Json& context = spec.at("context");
  if (spec.at("type") == "collections.namedtuple") {
    const auto known = module.find("treespec_namedtuple_fields");
    const bool is_known = known != module.end() && context.is_string() && known->contains(context);
    return is_known ? known->at(context.get<std::string>()).at("field_names") : Json();
  }
  const Json parsed = context.is_string() ? Json::parse(context.get<std::string>(), nullptr, false) : Json();
  const Json& recorded = context.is_string() ? parsed : context;
  // A defaultdict has its factory too, and a dataclass a second list, of the fields that are None.
  const bool is_dataclass = recorded.is_array() && recorded.size() == 2 && recorded[0].is_array();
  const Json& names = recorded.contains("dict_context") ? recorded.at("dict_context")
                      : is_dataclass                    ? recorded[0]
                                                        : recorded;
  const bool is_plain = names.is_array() && std::all_of(names.begin(), names.end(),
                                                        [](const Json& name) { return name.is_primitive(); });
  return is_plain ? names : Json();
}

/// The keys that lead from `L` to `source`.
std::optional<std::vector<Json>> keys_to(const Expression& source) {
  if (source.form == Syntax::name && source.text == "L") return std::vector<Json>();
  if (source.form != Syntax::attribute && source.form != Syntax::subscript) return std::nullopt;
  auto keys = keys_to(source.parts[0]);
  if (!keys) return std::nullopt;
  const Datum key = source.form == Syntax::attribute ? Datum(source.text) : source.parts[1].value;
  if (key.kind() != Kind::string && key.kind() != Kind::integer) return std::nullopt;
  keys->push_back(key.is_number() ? Json(key.number().to_int()) : Json(key.string()));
  return keys;
}

}  // namespace

const ArgumentTree::Part* ArgumentTree::Part::find(const Json& key) const {
  for (const Part& part : parts)
    if (std::find(part.keys.begin(), part.keys.end(), key) != part.keys.end()) return &part;
  return nullptr;
}

ArgumentTree::Part ArgumentTree::read(const Json& spec, const Json& module, int depth) {
  if (depth > limits::archive_nesting)
    fail("arguments are nested more than {} deep", limits::archive_nesting);
  if (spec.at("type").is_null()) return {.position = count_++};
  const Json names = names_of_items(spec, module);
  const Json& children = array(spec.at("children_spec"));
  Part container;
  for (size_t i = 0; i < children.size(); ++i) {
    Part& part = container.parts.emplace_back(read(children[i], module, depth + 1));
    const bool is_named = names.is_array() && names.size() == children.size();
    if (is_named) part.keys.push_back(names[i]);
    if (!is_named || spec.at("type") == "collections.namedtuple") part.keys.emplace_back(i);
  }
  return container;
}

ArgumentTree::ArgumentTree(const Json& module) {
  const auto calls = module.find("module_call_graph");
  if (calls == module.end() || array(*calls).empty()) return;
  const Json& signature = calls->at(0).at("signature");
  // The second item is the tree: a pair of the positional arguments and the keywords.
  Part pair = read(Json::parse(signature.at("in_spec").get<std::string>()).at(1), module, 0);
  for (Part& group : pair.parts) std::ranges::move(group.parts, std::back_inserter(arguments_.parts));
  const auto names = signature.find("forward_arg_names");
  if (names == signature.end() || !names->is_array() || names->size() != arguments_.parts.size()) return;
  names_ = names->get<std::vector<std::string>>();
  for (size_t i = 0; i < names_.size(); ++i) arguments_.parts[i].keys.emplace_back(names_[i]);
}

std::vector<std::string> ArgumentTree::flat_names() const {
  const bool is_flat =
      std::ranges::all_of(arguments_.parts, [](const Part& part) { return part.position.has_value(); });
  return is_flat ? names_ : std::vector<std::string>();
}

std::optional<size_t> ArgumentTree::position_of(const Expression& source) const {
  const std::optional<std::vector<Json>> keys = keys_to(source);
  if (!keys || keys->empty() || !keys->front().is_string()) return std::nullopt;
  auto next = keys->begin();
  const auto name = next->get<std::string>();
  const Part* part = arguments_.find(*next++);
  if (!part && next != keys->end()) {
    const Json& key = *next++;
    if (name == "flat_args" && key.is_number() && next == keys->end()) return key.get<size_t>();
    // The items of `*rest` are the arguments rest_0, rest_1, ..., and those of `**more` have their own names.
    part = arguments_.find(key.is_string() ? key : Json(name + "_" + key.dump()));
  }
  while (part && next != keys->end()) part = part->find(*next++);
  return part ? part->position : std::nullopt;
}

}  // namespace braze::detail::torch
