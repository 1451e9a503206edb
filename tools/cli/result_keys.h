#pragma once

#include <string>
#include <vector>

#include "formats/archive.h"

namespace braze::detail::cli {

/// Files have no place for a dict's keys, so among a method's results its values count as a list's do. This
/// knows which key each of them had.
class ResultKeys {
 public:
  ResultKeys() = default;
  /// Replaces each dict in the first output of `graph`, a copy of the method's, by the list of its values.
  /// With `keep`, the keys become a last output, if there are any.
  ResultKeys(const Method& method, Graph& graph, bool keep);

  bool has_output() const { return has_output_; }
  /// For each of flatten({result}), its dotted keys from the outermost dict that held it, or nothing.
  /// `last_output` is read only if has_output().
  std::vector<std::string> of(const Datum& result, const Datum& last_output) const;

  /// The keys that the code spells out, for when the inputs are not known.
  const std::vector<std::string>& spelled() const { return spelled_; }
  /// Whether those are, for any inputs, the keys of the results in order.
  bool are_spelled_exactly() const { return is_exact_; }

 private:
  void find_spelled(Graph& graph);

  Type type_;  ///< Of the result, with its dicts.
  std::vector<std::string> exported_, spelled_;
  bool has_output_ = false, is_exact_ = false;
};

/// `out0`, or `out0 (energy)` if there is a key.
std::string with_key(const std::string& name, const std::string& key);

}  // namespace braze::detail::cli
