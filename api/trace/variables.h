#pragma once

#include <braze/autodiff.h>

#include "api/callable.h"

namespace braze::detail::api {

/// What to differentiate by: an argument, by position, or a tensor of a module's state.
struct Variable {
  int position = -1;
  std::string name;

  bool operator==(const Variable&) const = default;
};

/// Throws an Error unless `wrt` names some inputs or members of `base`, each once.
std::vector<Variable> find_variables(const Callable& base, const std::vector<Input>& wrt,
                                     const Location& location);

/// Throws an Error unless every leaf of `value` is a floating tensor.
void require_floating(const Variable& variable, const Datum& value, const Location& location);

/// `Float(2, 3)` or `int`, for messages.
std::string describe_type(const Datum& datum);

}  // namespace braze::detail::api
