#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/text/scanner.h"

namespace braze::detail {

/// The value of an attribute, as read.
struct Literal {
  /// The annotation, or without one what the spelling tells.
  Type type;
  /// Absent for None, and for the lists and tuples that no Attribute holds.
  std::optional<Attribute> value;
  /// The elements of such a list or tuple.
  std::vector<Literal> items;

  bool is_sequence() const { return !value && (type.kind == Kind::list || type.kind == Kind::tuple); }
};

/// Takes an attribute's value. `annotation`, which may be unknown, decides the kind of a number and the
/// dtype and sizes of a tensor.
Literal parse_literal(Scanner& scanner, const Type& annotation);

/// Text from which parse_literal restores `value`, given the same annotation. Not for a subgraph.
std::string literal_text(const Attribute& value, const Type& annotation);

}  // namespace braze::detail
