#include "formats/export/result_keys.h"

#include "ir/base/error.h"
#include "ir/base/limits.h"

namespace braze::detail::torch {
namespace {

/// A dict, and a class that flattens as one, has its keys as a JSON list in its `context`.
Json keys_of_tree(const Json& tree) {
  const Json& context = tree.at("context");
  const Json parsed = context.is_string() ? Json::parse(context.get<std::string>(), nullptr, false) : Json();
  return parsed.is_array() && parsed.size() == tree.at("children_spec").size() ? parsed : Json::array();
}

void add_result_keys(const Json& tree, const std::string& path, int depth, std::vector<std::string>& paths) {
  constexpr size_t longest = 200;
  if (depth > limits::archive_nesting) fail("results are nested more than {} deep", limits::archive_nesting);
  if (tree.at("type").is_null()) return paths.push_back(path);
  const Json keys = keys_of_tree(tree);
  const Json& children = array(tree.at("children_spec"));
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = i < keys.size() && keys[i].is_primitive();
    std::string step = path.empty() ? "" : std::to_string(i);
    if (has_key) step = keys[i].is_string() ? keys[i].get<std::string>() : keys[i].dump();
    add_result_keys(children[i], (path + (path.empty() ? "" : ".") + step).substr(0, longest), depth + 1,
                    paths);
  }
}

}  // namespace

std::vector<std::string> result_keys(const Json& program) {
  const Json::json_pointer where("/graph_module/module_call_graph/0/signature/out_spec");
  std::vector<std::string> paths;
  if (!program.contains(where)) return paths;
  const Json versioned = Json::parse(program.at(where).get<std::string>());
  add_result_keys(versioned.at(1), {}, 0, paths);
  return paths;
}

}  // namespace braze::detail::torch
