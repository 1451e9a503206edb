#include "ir/graph/guard.h"

#include <algorithm>
#include <unordered_set>

#include "ir/base/overlap.h"

namespace braze::detail {
namespace {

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

/// What a guard about one input says.
Assumption assumption_in(const Node& guard) {
  if (const auto* number = guard.attribute<Scalar>("value")) return {.value = *number};
  if (const auto* text = guard.attribute<std::string>("value")) return {.value = *text};
  if (guard.attribute<Scalar>("none")) return {.type = Kind::none};
  if (const auto* name = guard.attribute<std::string>("number")) {
    for (const Kind kind : {Kind::integer, Kind::real, Kind::boolean, Kind::number})
      if (*name == to_string(Type(kind))) return {.type = kind};
    fail_at(guard.location, "this guard is for a number of type {}, and there is no such type", *name);
  }
  Type type(Kind::tensor);
  if (const auto* name = guard.attribute<std::string>("dtype")) {
    const std::optional<DType> dtype = dtype_from_text_name(*name);
    if (!dtype) fail_at(guard.location, "this guard is for the dtype {}, and there is no such dtype", *name);
    type.has_dtype = true;
    type.tensor.dtype = *dtype;
  }
  const auto *sizes = guard.attribute<Shape>("sizes"), *strides = guard.attribute<Shape>("strides");
  if ((type.has_rank = sizes != nullptr)) type.tensor.sizes = *sizes;
  if ((type.has_strides = strides != nullptr)) type.tensor.strides = *strides;
  return {.type = type};
}

std::string describe(const Assumption& assumed, Assumption::Part part) {
  const Type& type = assumed.type;
  switch (part) {
    case Assumption::Part::value: return "= " + describe(assumed.value.value());
    case Assumption::Part::dtype: return fmt::format("of dtype {}", text_name(type.tensor.dtype));
    case Assumption::Part::sizes: return "of sizes " + to_string(type.tensor.sizes);
    case Assumption::Part::strides: return "with strides " + to_string(type.tensor.strides);
    case Assumption::Part::kind: break;
  }
  if (type.kind == Kind::none) return "= None";
  return type.is_tensor()            ? "as a tensor"
         : type.kind == Kind::number ? "as a number"
                                     : "of type " + to_string(type);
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

void Guards::add(SsaValue* input, const Assumption& assumed) {
  const Type& type = assumed.type;
  if (type.has_dtype || type.has_rank) return on_type(input, type);
  Node& guard = insert(input);
  if (const std::optional<Datum>& value = assumed.value)
    guard.set_attribute("value",
                        value->is_number() ? Attribute(value->number()) : Attribute(value->string()));
  if (type.kind == Kind::none) guard.set_attribute("none", Scalar(1));
  if (type.is_number()) guard.set_attribute("number", to_string(type));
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

void Guards::against_gradients(const std::string& why, const Location& where) {
  if (graph_.input_count() == 0) return;
  Node& guard = insert(graph_.input(0));
  guard.set_attribute("gradients", Scalar(0));
  if (why.empty()) return;
  guard.location = where;
  guard.set_attribute("why", why);
}

void add_guards(Graph& graph, const Assumptions& assumptions) {
  Guards guards(graph);
  for (const Assumption& assumed : assumptions.inputs)
    if (assumed.input < graph.input_count()) guards.add(graph.input(assumed.input), assumed);
  if (!assumptions.allows_gradients) guards.against_gradients();
  std::vector<SsaValue*> exclusive, tensors = graph.inputs();
  std::erase_if(tensors, [](const SsaValue* input) { return !input->type.is_tensor(); });
  for (const int position : assumptions.exclusive) exclusive.push_back(graph.input(position));
  guards.on_overlap(exclusive, tensors);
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

void check_guard(const Node& guard, std::span<const Datum> arguments, BytesOf bytes_of) {
  if (guard.attribute<Scalar>("gradients")) return;
  if (guard.attribute<Scalar>("disjoint")) {
    if (bytes_of) check_disjoint(guard, arguments, bytes_of);
    return;
  }
  const Assumption assumed = assumption_in(guard);
  Datum given = arguments.front();
  const std::optional<Assumption::Part> part = assumed.broken_by(given);
  if (!part) return;
  if (guard.attribute<Scalar>("value") && given.is_tensor() && given.tensor()->type().numel() == 1)
    given = given.tensor()->item();
  fail_at(guard.location, "a guard failed: this graph was made for %{} {}, but was given {}",
          guard.input(0)->name, describe(assumed, *part),
          part == Assumption::Part::strides ? "strides " + to_string(given.tensor()->type().strides)
                                            : describe(given));
}

}  // namespace braze::detail
