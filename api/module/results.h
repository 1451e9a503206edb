#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/archive.h"

// A method returns a dict as a list of (key, value) tuples. Files and printed graphs have no place for keys,
// so where results are flattened, a dict's values count as a list's do, and its keys only name them.

namespace braze::detail {

struct ResultLeaf {
  Datum value;
  size_t position;  ///< In flatten(results), where keys count too.
  std::string key;  ///< Dotted, from the outermost dict that held it; empty if none did.
};

/// The method's own results, flattened.
std::vector<ResultLeaf> result_leaves(const Method& method, std::span<const Datum> results);

/// `type`, with each dict as the list of its values.
Type without_keys(const Type& type);
/// `graph`, or a copy in whose first output each dict is the list of its values.
std::shared_ptr<const Graph> without_keys(const std::shared_ptr<const Graph>& graph);
bool has_tensor_keys(const Type& type);

/// The keys that a method's code spells out, for when its arguments are not known.
struct SpelledKeys {
  std::vector<std::string> keys;
  bool are_exact = false;  ///< Whether they are, for any arguments, the keys of the results in order.
};
SpelledKeys spelled_keys(const Method& method);

}  // namespace braze::detail
