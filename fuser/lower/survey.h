#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuser/lower/constant_folder.h"
#include "ir/base/datum.h"
#include "ir/graph/graph.h"

namespace braze::detail {

/// What a call of a graph would meet. Unlike specialisation, a survey goes on past an op that fails: its
/// results are unknown, and both sides of a branch on something unknown are followed.
struct Survey {
  struct Problem {
    std::string message;
    Location location;  ///< Of the first node that has it.
    int count = 0;
    bool is_certain = false;  ///< Whether every call reaches it.
  };

  std::map<std::string, int> tensor_ops;  ///< Nodes that may run, by kind.
  std::vector<Problem> problems;
  std::vector<std::optional<Datum>> results;  ///< Their tensors have only types.
};

/// An absent argument is unknown.
Survey survey(const Graph& graph, const std::vector<std::optional<Datum>>& arguments,
              const ConstantFolder& fold);

}  // namespace braze::detail
