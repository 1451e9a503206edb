#pragma once

#include <set>
#include <string>

#include "formats/torchscript/code.h"

namespace braze::detail::torch {

/// What the text of a class's methods shows, whichever branches a call would take.
struct ClassFacts {
  /// The names of the attributes that methods assign to: their own object's, and those of any other.
  std::set<std::string> assigned, assigned_elsewhere;
  /// Whether some op is given its mode as a literal, which is what tracing leaves of `self.training`.
  bool always_trains = false, never_trains = false;
  bool reads_mode = false;  ///< Only scripted code does, and its literal modes are as their author meant.
};

ClassFacts facts_of(const Definition& type);

}  // namespace braze::detail::torch
