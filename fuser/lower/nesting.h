#pragma once

#include <vector>

#include "ir/base/datum.h"

namespace braze::detail {

/// How a call's results are nested in lists and tuples. Lists are mutable, so it also records which of
/// them are one and the same, which came in as arguments, and which of those the call changes.
class Nesting {
 public:
  Nesting() = default;
  /// `given` are the sequences() of the arguments as they were before the call, and `changed` positions among
  /// them. The last of `results` are lists with the new contents of each of those.
  Nesting(const std::vector<Datum>& results, const std::vector<Datum>& given, std::vector<int> changed = {});

  bool changes_arguments() const { return !changed_.empty(); }
  /// Throws an Error if a list that the call changes is in `arguments` twice.
  void require_distinct(const std::vector<Datum>& arguments) const;

  /// The results of another call, from their flattened `leaves`, of which any after the last are ignored.
  /// Makes the call's changes to the lists in `arguments`.
  std::vector<Datum> rebuild(std::vector<Datum> leaves, const std::vector<Datum>& arguments) const;

  /// The lists and tuples in `data`, each before those inside it.
  static std::vector<Datum> sequences(const std::vector<Datum>& data);

 private:
  struct Entry {
    Kind kind;  ///< list or tuple; any other is a leaf.
    size_t size = 0;
    int same_as = -1;  ///< A position among the sequences of the arguments and then of the results.
  };
  std::vector<Entry> entries_;  ///< Depth first.
  std::vector<int> changed_;
  size_t count_ = 0;
  bool flat_ = true;
};

}  // namespace braze::detail
