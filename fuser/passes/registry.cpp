#include "fuser/passes/registry.h"

#include <algorithm>
#include <vector>

#include "fuser/passes/add_relu.h"
#include "fuser/passes/dead_code.h"
#include "fuser/passes/in_place.h"
#include "fuser/passes/linear.h"
#include "ir/base/error.h"
#include "ir/base/spelling.h"

namespace braze::detail {

std::span<const NamedPass> named_passes() {
  static constexpr NamedPass passes[] = {
      {"fuse-add-relu", "add then relu becomes aten::_add_relu, or its in-place or out= form", fuse_add_relu},
      {"fuse-linear", "matmul(x, t(w)), with or without a bias, and addmm become aten::linear", fuse_linear},
      {"inplace-to-functional", "in-place activations become functional where no alias sees the write",
       in_place_to_functional},
      {"functional-to-inplace", "activations overwrite an input that nothing needs any more",
       functional_to_in_place},
      {"dce", "removes branches that are never taken, and what no result or visible write needs",
       remove_dead_nodes},
  };
  return passes;
}

const NamedPass* find_pass(std::string_view name) {
  for (const NamedPass& pass : named_passes())
    if (pass.name == name) return &pass;
  return nullptr;
}

std::string unknown_pass_message(std::string_view name, std::span<const std::string_view> other_names) {
  std::vector<std::string_view> names;
  for (const NamedPass& pass : named_passes()) names.push_back(pass.name);
  names.insert(names.end(), other_names.begin(), other_names.end());

  const std::string_view nearest = *std::min_element(names.begin(), names.end(), [&](auto a, auto b) {
    return edit_distance(name, a) < edit_distance(name, b);
  });
  if (3 * edit_distance(name, nearest) <= nearest.size())
    return fmt::format("unknown pass '{}'; did you mean '{}'?", name, nearest);
  std::string all;
  for (std::string_view each : names) all.append(all.empty() ? "" : ", ").append(each);
  return fmt::format("unknown pass '{}'; the passes are {}", name, all);
}

}  // namespace braze::detail
