#include "fuser/passes/registry.h"

#include "fuser/passes/add_relu.h"
#include "fuser/passes/dead_code.h"
#include "fuser/passes/in_place.h"
#include "fuser/passes/linear.h"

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

}  // namespace braze::detail
