#include "ir/ops/registry.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

constexpr std::array<std::pair<std::string_view, Accepts>, 14> type_names = {{
    {"Tensor", Accepts::tensor},
    {"Operand", Accepts::operand},
    {"Scalar", Accepts::scalar},
    {"int", Accepts::integer},
    {"float", Accepts::real},
    {"bool", Accepts::boolean},
    {"str", Accepts::string},
    {"Device", Accepts::string},
    {"int[]", Accepts::ints},
    {"int[1]", Accepts::ints},
    {"Item", Accepts::item},
    {"Tensor[]", Accepts::tensors},
    {"List", Accepts::sequence},
    {"Any", Accepts::any},
}};

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// Removes and returns what comes before `separator`, or everything.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

Datum parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return Scalar(text == "True");
  if (text == "[]") return Datum::list({});
  if (text.starts_with('\'')) return std::string(text.substr(1, text.size() - 2));
  const char* end = text.data() + text.size();
  if (int64_t integer = 0; std::from_chars(text.data(), end, integer).ptr == end) return Scalar(integer);
  if (double real = 0; std::from_chars(text.data(), end, real).ptr == end) return Scalar(real);
  bug("cannot read the default {} in an op's signature", text);
}

void add_parameter(OpRow& row, std::string_view text) {
  std::string_view type = take_until(text, " ");
  Parameter& parameter = row.parameters.emplace_back();
  row.variadic = strip_suffix(type, "...");
  parameter.optional = strip_suffix(type, "?");
  parameter.or_single = type == "int[1]";
  const auto known = std::ranges::find(type_names, type, &std::pair<std::string_view, Accepts>::first);
  if (known == type_names.end()) bug("{} has a parameter of unknown type {}", row.name, type);
  parameter.accepts = known->second;
  parameter.name = take_until(text, "=");
  if (!text.empty()) parameter.fallback = parse_default(text);
}

Expr define_elementwise(const Args& args, Promotion promotion, int domain, const Definition& definition) {
  const std::vector<Parameter>& parameters = args.row().parameters;
  std::vector<Expr> operands;
  for (size_t i = 0; i < args.size(); ++i)
    if (args[i] && (parameters[i].accepts == Accepts::tensor || parameters[i].accepts == Accepts::operand))
      operands.push_back(args[i]);
  const Elementwise elementwise(std::move(operands), promotion, domain);

  std::vector<Expr> values;
  for (size_t i = 0; i < args.size(); ++i) {
    const Accepts accepts = parameters[i].accepts;
    Expr value = args[i];
    if (value && accepts == Accepts::scalar && is_integer(elementwise.dtype()))
      value = element(value, elementwise.dtype());
    const bool is_widened = accepts == Accepts::tensor || parameters[i].takes_live_number();
    values.push_back(value && is_widened ? elementwise.widen(value) : value);
  }
  return elementwise.finish(
      definition.define(Args(args.builder(), args.row(), std::move(values))).tensors[0]);
}

/// A view of all of `x`, if a gradient could tell it from `x`.
Expr another_name_for(Expr x) {
  if (!is_floating(x.dtype()) || x.value()->prim() == Prim::literal) return x;
  return x.builder().primitive(Prim::permute, {x.value(), x.builder().constant(all_dims(x.rank())).value()},
                               x.type());
}

}  // namespace

OpRow& Registry::add(std::string_view signature, Effect effect) {
  OpRow& row = rows_.emplace_back();
  row.effect = effect;
  std::string_view name = take_until(signature, "(");
  row.has_in_place = strip_suffix(name, "[_]");
  row.name = name;
  row.signature = "(" + std::string(signature);

  std::string_view parameters = take_until(signature, ")");
  row.parameters.reserve(std::ranges::count(parameters, ',') + 1);
  while (!parameters.empty()) add_parameter(row, take_until(parameters, ", "));

  row.returns_list = signature == " -> Tensor[]";
  if (signature.starts_with(" -> ("))
    row.results = signature == " -> ()" ? 0 : static_cast<int>(std::ranges::count(signature, ',')) + 1;
  return row;
}

void Registry::op(std::string_view signature, Definition definition, Effect effect) {
  add(signature, effect).define = std::move(definition.define);
}

void Registry::view(std::string_view signature, Definition definition) {
  view_or_self(signature, Definition([define = std::move(definition.define)](const Args& args) {
                 const int first_new = args.builder().graph().id_limit();
                 Results results = define(args);
                 for (Expr& result : results.tensors)
                   if (result.value()->id() < first_new) result = another_name_for(result);
                 return results;
               }));
}

void Registry::view_or_self(std::string_view signature, Definition definition) {
  op(signature, std::move(definition), Effect::view);
}

void Registry::random(std::string_view signature, Definition definition, Effect effect) {
  op(signature, std::move(definition), effect);
  rows_.back().is_random = true;
}

void Registry::elementwise(std::string_view signature, Promotion promotion, int domain,
                           Definition definition) {
  add(signature, Effect::fresh).define = [=, definition = std::move(definition)](const Args& args) {
    return define_elementwise(args, promotion, domain, definition);
  };
}

void Registry::alias(std::string_view name, std::string_view existing) {
  const size_t count = rows_.size();
  for (size_t i = 0; i < count; ++i) {
    if (rows_[i].name != existing) continue;
    rows_.push_back(rows_[i]);
    rows_.back().name = name;
  }
  if (rows_.size() == count) bug("{} is another name for {}, which has no row", name, existing);
}

bool Registry::has_in_place(std::string_view name) const {
  return std::ranges::any_of(rows_, [&](const OpRow& row) { return row.name == name && row.has_in_place; });
}

}  // namespace braze::detail
