#pragma once

#include <optional>
#include <vector>

#include "ir/base/datum.h"

namespace braze::detail {

/// What tracing or compiling relied on about one input of a graph.
struct Assumption {
  enum class Part : uint8_t { value, kind, dtype, sizes, strides };

  /// The first part that `argument` does not match, if there is one.
  std::optional<Part> broken_by(const Datum& argument) const;

  int input = 0;
  Type type;  ///< Only its known parts count. Kind::number stands for any number.
  /// A string, or a number, which may come as a tensor's only element.
  std::optional<Datum> value;
  /// Whether even strides that are never stepped along count, as they do for code that has read them.
  bool has_exact_strides = false;
};

/// All that a graph is only right for. Inside the library, calls are matched against these. A graph that is
/// printed or saved has them as guard nodes: see ir/graph/guard.h.
struct Assumptions {
  std::vector<Assumption> inputs;
  std::vector<int> exclusive;  ///< The inputs that share no memory with any other.
  /// False if the graph has lost what steers its gradients, such as its detach nodes.
  bool allows_gradients = true;
};

}  // namespace braze::detail
