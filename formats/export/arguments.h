#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/export/schema.h"
#include "formats/torch/python.h"

namespace braze::detail::torch {

/// How the arguments of an exported `forward` were flattened into the program's inputs.
class ArgumentTree {
 public:
  /// `module` is the program's `graph_module`.
  explicit ArgumentTree(const Json& module);

  /// The names in `forward`'s signature; empty if an argument was a container, or they were not recorded.
  std::vector<std::string> flat_names() const;
  /// The position among the flattened arguments of what a guard calls `L['batch']['x'][0].field`, or
  /// `L['flat_args'][3]` after a strict export. Nothing if `source` is any other expression.
  std::optional<size_t> position_of(const Expression& source) const;

 private:
  struct Part {
    /// What picks it from its container, as JSON: a position, a key, or the name of a field.
    std::vector<Json> keys;
    std::optional<size_t> position;  ///< If it is no container.
    std::vector<Part> parts;

    const Part* find(const Json& key) const;
  };

  Part read(const Json& spec, const Json& module, int depth);

  Part arguments_;
  std::vector<std::string> names_;
  size_t count_ = 0;
};

}  // namespace braze::detail::torch
