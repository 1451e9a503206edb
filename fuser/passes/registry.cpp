#include "fuser/passes/registry.h"

#include <fmt/ranges.h>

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

  const auto distance = [&](std::string_view other) { return edit_distance(name, other); };
  const std::string_view nearest = std::ranges::min(names, {}, distance);
  if (3 * distance(nearest) <= nearest.size())
    return fmt::format("unknown pass '{}'; did you mean '{}'?", name, nearest);
  return fmt::format("unknown pass '{}'; the passes are {}", name, fmt::join(names, ", "));
}

}  // namespace braze::detail
