#include "fuser/passes/constants.h"

#include <algorithm>

#include "fuser/lower/symbol.h"

namespace braze::detail {
namespace {

std::optional<Datum> constant_leaf(const SsaValue* value) {
  const Node* node = value->node();
  if (!node || node->kind != kinds::constant || node->attribute<Elided>("value")) return std::nullopt;
  return symbolic_constant(*node);
}

}  // namespace

std::optional<Datum> constant_of(const SsaValue* value) {
  if (!value->node() || value->node()->kind != kinds::list_construct) return constant_leaf(value);
  std::vector<Datum> items;
  for (const SsaValue* element : value->node()->inputs()) {
    const std::optional<Datum> item = constant_leaf(element);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return Datum::list(std::move(items));
}

bool same_constant(const Datum& a, const Datum& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_none()) return true;
  if (a.is_number()) return a.number().identical(b.number());
  if (a.is_sequence())
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), same_constant);
  if (!a.is_tensor()) return a.string() == b.string();
  const auto elements = [](const Datum& tensor) {
    return *symbol_of(tensor).value->node()->attribute<HostTensor>("value");
  };
  return elements(a).identical(elements(b)) && symbol_of(a).number == symbol_of(b).number;
}

}  // namespace braze::detail
