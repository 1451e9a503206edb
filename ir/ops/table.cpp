#include "ir/ops/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "ir/base/spelling.h"
#include "ir/ops/registry.h"

namespace braze::detail {
namespace {

using Types = std::span<const Type* const>;

std::vector<OpRow> collect_rows() {
  Registry table;
  for (auto* add_family :
       {add_host_numbers, add_host_objects, add_host_containers, add_model_ops,      add_arithmetic,
        add_comparisons,  add_activations,  add_conversions,     add_factories,      add_random,
        add_views,        add_movement,     add_reductions,      add_normalisations, add_products,
        add_losses,       add_gathers,      add_diagonals,       add_padding,        add_indexing,
        add_scatters,     add_einsum,       add_convolutions,    add_pooling,        add_resampling,
        add_attention,    add_recurrences,  add_patches,         add_geometry,       add_bins,
        add_primitives})
    add_family(table);
  return table.take();
}

struct NameHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// For each name, its functional or in-place overloads in the order that they are tried.
using Index = std::unordered_map<std::string, std::vector<Overload>, NameHash, std::equal_to<>>;

const Index& overload_index() {
  static const Index& index = *new Index([] {
    Index result(2 * op_rows().size());
    for (const OpRow& row : op_rows()) {
      result[row.name].push_back({&row, Form::functional});
      const Overload in_place{&row, Form::in_place};
      if (row.has_in_place) result[in_place.name()].push_back(in_place);
    }
    return result;
  }());
  return index;
}

bool is_list_of(const Type& type, Kind element) {
  if (type.kind != Kind::list && type.kind != Kind::tuple) return false;
  return std::ranges::all_of(
      type.elements, [&](const Type& item) { return item.kind == element || item.kind == Kind::unknown; });
}

bool takes_count(const Overload& overload, size_t count) {
  const OpRow& row = *overload.row;
  const size_t declared = row.parameters.size();
  if (overload.form == Form::out) return count == declared + row.results;
  if (row.variadic) return count + 1 >= declared;
  return count == declared || (count < declared && row.parameters[count].fallback);
}

bool fits(const Overload& overload, Types arguments) {
  if (!takes_count(overload, arguments.size())) return false;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!accepts(overload.parameter(i, arguments.size()), *arguments[i])) return false;
  return true;
}

bool has_out_form(const Overload& overload) {
  const OpRow& row = *overload.row;
  return overload.form == Form::functional && row.define && row.effect == Effect::fresh &&
         !row.returns_list && !row.variadic;
}

[[noreturn]] void unknown_op(const Node& node) {
  constexpr size_t too_far = 3;
  // Of equally near names, the one that starts most alike.
  std::tuple<size_t, ptrdiff_t, std::string_view> nearest{too_far, 0, {}};
  for (const auto& [name, overloads] : overload_index()) {
    const ptrdiff_t unmatched = node.kind.end() - std::ranges::mismatch(node.kind, name).in1;
    nearest = std::min(nearest, {edit_distance(node.kind, name), unmatched, name});
  }
  const std::string_view suggestion = std::get<std::string_view>(nearest);
  if (suggestion.empty()) fail_at(node.location, "unknown op {}", node.kind);
  fail_at(node.location, "unknown op {}; did you mean {}?", node.kind, suggestion);
}

[[noreturn]] void no_overload(const Node& node, Types arguments) {
  const std::span<const Overload> overloads = overloads_named(node.kind);
  if (overloads.empty()) unknown_op(node);
  std::vector<std::string> given, signatures;
  for (const Type* type : arguments)
    given.push_back(type->is_complete() ? to_string(type->tensor) : to_string(*type));
  for (const Overload& overload : overloads) signatures.push_back(overload.row->signature);
  fail_at(node.location, "{} cannot take ({}); it takes {}", node.kind, fmt::join(given, ", "),
          fmt::join(signatures, " or "));
}

}  // namespace

bool accepts(const Parameter& parameter, const Type& type) {
  if (type.kind == Kind::optional) return type.elements.empty() || accepts(parameter, type.elements[0]);
  if (type.kind == Kind::none && parameter.optional) return true;
  const bool tensor = type.kind == Kind::tensor || type.kind == Kind::unknown;
  const bool integer = type.kind == Kind::integer || type.kind == Kind::number;
  switch (parameter.accepts) {
    case Accepts::tensor: return tensor;
    case Accepts::operand: return tensor || type.is_number();
    case Accepts::scalar: return type.is_number();
    case Accepts::integer: return integer;
    case Accepts::real: return integer || type.kind == Kind::real;
    case Accepts::boolean: return type.kind == Kind::boolean || type.kind == Kind::number;
    case Accepts::string: return type.kind == Kind::string || type.kind == Kind::device;
    case Accepts::ints: return is_list_of(type, Kind::integer) || (parameter.or_single && integer);
    case Accepts::item: return tensor || integer;
    case Accepts::tensors: return is_list_of(type, Kind::tensor);
    case Accepts::sequence: return type.kind == Kind::list || type.kind == Kind::tuple;
    case Accepts::any: return true;
  }
  return false;
}

size_t OpRow::viewed_argument() const {
  const auto takes_tensors = [](const Parameter& it) {
    return it.accepts == Accepts::tensor || it.accepts == Accepts::tensors;
  };
  return std::ranges::find_if(parameters, takes_tensors) - parameters.begin();
}

std::string Overload::name() const {
  if (form != Form::in_place) return row->name;
  constexpr std::string_view python_operator = "aten::__";
  if (!row->name.starts_with(python_operator)) return row->name + "_";
  return std::string(row->name).insert(python_operator.size(), "i");
}

const Parameter& Overload::parameter(size_t index, size_t count) const {
  static const Parameter& destination = *new Parameter{"out", Accepts::tensor};
  if (form == Form::out && writes(index, count)) return destination;
  return row->parameters.at(std::min(index, row->parameters.size() - 1));
}

bool Overload::writes(size_t index, size_t count) const {
  if (form == Form::out) return index + row->results >= count;
  if (form == Form::in_place) return index == 0;
  if (row->effect == Effect::stores) return index == 0;
  return row->effect == Effect::updates && index > 0 && parameter(index, count).accepts == Accepts::tensor;
}

const std::vector<OpRow>& op_rows() {
  // Never destroyed: plans point into it, and may run while the program exits.
  static const auto& rows = *new std::vector<OpRow>(collect_rows());
  return rows;
}

std::span<const Overload> overloads_named(std::string_view name) {
  const auto entry = overload_index().find(name);
  return entry == overload_index().end() ? std::span<const Overload>() : entry->second;
}

std::optional<Overload> find_overload(std::string_view name, Types arguments) {
  const std::span<const Overload> overloads = overloads_named(name);
  for (const Overload& overload : overloads)
    if (fits(overload, arguments)) return overload;
  for (const Overload& overload : overloads) {
    const Overload out{overload.row, Form::out};
    if (has_out_form(overload) && fits(out, arguments)) return out;
  }
  return std::nullopt;
}

std::optional<Overload> find_overload(const Node& node) {
  std::vector<const Type*> types;
  types.reserve(node.inputs().size());
  for (const SsaValue* input : node.inputs()) types.push_back(&input->type);
  return find_overload(node.kind, types);
}

Overload resolve(const Node& node, Types arguments) {
  const std::optional<Overload> overload = find_overload(node.kind, arguments);
  if (!overload) no_overload(node, arguments);
  const size_t results = overload->row->results;
  if (node.output_count() != results)
    fail_at(node.location, "{} gives {} result{} here, not {}", node.kind, results, results == 1 ? "" : "s",
            node.output_count());
  return *overload;
}

Overload resolve(const Node& node, std::span<const Datum> arguments) {
  std::vector<Type> types;
  std::vector<const Type*> pointers;
  types.reserve(arguments.size());
  for (const Datum& argument : arguments) pointers.push_back(&types.emplace_back(argument.type()));
  return resolve(node, pointers);
}

}  // namespace braze::detail
