#include "ir/graph/guard.h"

#include <algorithm>
#include <unordered_set>

#include "ir/base/overlap.h"

namespace braze::detail {
namespace {

[[noreturn]] void broken(const Node& guard, std::string_view expected, std::string_view given) {
  fail_at(guard.location, "a guard failed: this graph was made for %{} {}, but was given {}",
          guard.input(0)->name, expected, given);
}

std::string describe(const Datum& argument) {
  if (argument.is_number()) return to_string(argument.number());
  if (argument.kind() == Kind::string) return "'" + argument.string() + "'";
  return argument.is_tensor() ? to_string(argument.tensor()->type()) : to_string(argument.type());
}

bool fits(const Shape& pattern, const Shape& sizes) {
  return std::equal(
      pattern.begin(), pattern.end(), sizes.begin(), sizes.end(),
      [](int64_t wanted, int64_t size) { return wanted == Type::unknown_size || wanted == size; });
}

void check_tensor(const Node& guard, const Datum& argument) {
  const auto* dtype = guard.attribute<std::string>("dtype");
  const auto* sizes = guard.attribute<Shape>("sizes");
  const auto* strides = guard.attribute<Shape>("strides");
  if (!argument.is_tensor()) broken(guard, "as a tensor", describe(argument));
  const TensorType& given = argument.tensor()->type();
  if (dtype && *dtype != text_name(given.dtype)) broken(guard, "of dtype " + *dtype, describe(argument));
  if (sizes && !fits(*sizes, given.sizes)) broken(guard, "of sizes " + to_string(*sizes), describe(argument));
  if (!strides) return;
  bool same = strides->size() == given.rank();
  // A stride that is never stepped along makes no difference.
  for (int64_t d = 0; same && d < given.rank(); ++d)
    same = given.numel() == 0 || given.sizes[d] == 1 || (*strides)[d] == given.strides[d];
  if (!same) broken(guard, "with strides " + to_string(*strides), "strides " + to_string(given.strides));
}

void check_disjoint(const Node& guard, std::span<const Datum> arguments, BytesOf bytes_of) {
  const int64_t count = guard.attribute<Scalar>("disjoint")->to_int();
  std::vector<Claim> claims;
  for (size_t i = 0; i < arguments.size(); ++i)
    for (const Datum& leaf : flatten({arguments[i]}))
      if (leaf.is_tensor() && leaf.tensor()->type().numel() > 0)
        claims.push_back({bytes_of(*leaf.tensor()), i, std::cmp_less(i, count)});
  if (const auto conflict = find_conflict(claims))
    fail_at(
        guard.location,
        "a guard failed: this graph was made for %{} apart from %{}, but was given tensors that share memory",
        guard.input(conflict->first)->name, guard.input(conflict->second)->name);
}

const Node* no_gradients_guard(const Graph& graph) {
  for (const Node& node : graph.nodes())
    if (node.kind == kinds::guard && node.attribute<Scalar>("gradients")) return &node;
  return nullptr;
}

/// Whether whatever passes `guard` has the known parts of `type`.
bool implies(const Node& guard, const Type& type) {
  const auto* dtype = guard.attribute<std::string>("dtype");
  const auto* sizes = guard.attribute<Shape>("sizes");
  const auto* strides = guard.attribute<Shape>("strides");
  return (!type.has_dtype || (dtype && *dtype == text_name(type.tensor.dtype))) &&
         (!type.has_rank || (sizes && fits(type.tensor.sizes, *sizes))) &&
         (!type.has_strides || type.tensor.rank() == 0 || (strides && *strides == type.tensor.strides));
}

}  // namespace

Guards::Guards(Graph& graph) : graph_(graph) {
  const auto first =
      std::ranges::find_if(graph.nodes(), [](const Node& node) { return node.kind != kinds::guard; });
  if (first != graph.nodes().end()) before_ = &*first;
}

Node& Guards::insert(SsaValue* input) {
  Node& guard = *graph_.insert(kinds::guard, before_);
  guard.location = location_of(*input);
  guard.add_input(input);
  return guard;
}

void Guards::on_type(SsaValue* input, const Type& type) {
  if (!type.has_dtype && !type.has_rank) return;
  for (const auto& [user, index] : input->uses())
    if (user->kind == kinds::guard && user->block() == &graph_ && index == 0 && implies(*user, type)) return;
  Node& guard = insert(input);
  if (type.has_dtype) guard.set_attribute("dtype", std::string(text_name(type.tensor.dtype)));
  if (type.has_rank) guard.set_attribute("sizes", type.tensor.sizes);
  if (type.has_strides && type.tensor.rank() > 0) guard.set_attribute("strides", type.tensor.strides);
}

void Guards::on_kind(SsaValue* input, Kind kind) {
  Node& guard = insert(input);
  if (kind == Kind::none) guard.set_attribute("none", Scalar(1));
  if (Type(kind).is_number()) guard.set_attribute("number", to_string(Type(kind)));
}

void Guards::on_value(SsaValue* input, const Datum& value) {
  if (value.is_none()) return on_kind(input, Kind::none);
  insert(input).set_attribute("value",
                              value.is_number() ? Attribute(value.number()) : Attribute(value.string()));
}

void Guards::on_overlap(const std::vector<SsaValue*>& exclusive, const std::vector<SsaValue*>& others) {
  std::vector<SsaValue*> operands;
  std::unordered_set<const SsaValue*> seen;
  const auto append = [&](const std::vector<SsaValue*>& values) {
    for (SsaValue* value : values)
      if (seen.insert(value).second) operands.push_back(value);
    return std::ssize(operands);
  };
  const int64_t count = append(exclusive);
  if (count == 0 || append(others) < 2) return;
  Node& guard = insert(operands[0]);
  guard.set_attribute("disjoint", Scalar(count));
  for (SsaValue* other : std::span(operands).subspan(1)) guard.add_input(other);
}

void Guards::against_gradients() {
  if (graph_.input_count() > 0) insert(graph_.input(0)).set_attribute("gradients", Scalar(0));
}

void Guards::against_gradients(const std::string& why, const Location& where) {
  if (graph_.input_count() == 0) return;
  Node& guard = insert(graph_.input(0));
  guard.location = where;
  guard.set_attribute("gradients", Scalar(0));
  guard.set_attribute("why", why);
}

bool allows_gradients(const Graph& graph) { return !no_gradients_guard(graph); }

void require_gradients(const Graph& graph) {
  const Node* guard = no_gradients_guard(graph);
  if (!guard) return;
  const auto* why = guard->attribute<std::string>("why");
  fail_at(guard->location, "cannot differentiate this graph: {}",
          why ? *why
              : "fusing it dropped what steers its gradients, such as aten::detach; differentiate the graph "
                "that it was made from");
}

std::vector<Datum> exclusive_tensors(const Node& guard, std::span<const Datum> arguments) {
  const Scalar* count = guard.attribute<Scalar>("disjoint");
  if (!count) return {};
  const auto end = arguments.begin() + std::clamp<int64_t>(count->to_int(), 0, std::ssize(arguments));
  std::vector<Datum> leaves = flatten({arguments.begin(), end});
  std::erase_if(leaves, [](const Datum& leaf) { return !leaf.is_tensor(); });
  return leaves;
}

void check_guard(const Node& guard, std::span<const Datum> arguments, BytesOf bytes_of) {
  const Datum& first = arguments.front();
  if (const auto* value = guard.attribute<Scalar>("value")) {
    const bool is_item = first.is_tensor() && first.tensor()->type().numel() == 1;
    const Datum given = is_item ? Datum(first.tensor()->item()) : first;
    if (!given.is_number() || !given.number().identical(*value))
      broken(guard, "= " + to_string(*value), describe(given));
  } else if (const auto* text = guard.attribute<std::string>("value")) {
    if (first.kind() != Kind::string || first.string() != *text)
      broken(guard, "= '" + *text + "'", describe(first));
  } else if (const auto* kind = guard.attribute<std::string>("number")) {
    const bool is_any = *kind == to_string(Type(Kind::number));
    if (!first.is_number() || (!is_any && *kind != to_string(first.type())))
      broken(guard, is_any ? "as a number" : "of type " + *kind, describe(first));
  } else if (guard.attribute<Scalar>("none")) {
    if (!first.is_none()) broken(guard, "= None", describe(first));
  } else if (guard.attribute<Scalar>("disjoint")) {
    if (bytes_of) check_disjoint(guard, arguments, bytes_of);
  } else if (!guard.attribute<Scalar>("gradients")) {
    check_tensor(guard, first);
  }
}

}  // namespace braze::detail
