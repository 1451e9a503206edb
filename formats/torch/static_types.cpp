#include "formats/torch/static_types.h"

#include <algorithm>

namespace braze::detail::torch {
namespace {

constexpr std::string_view dict_mark = "Dict";

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

Type arithmetic_type(std::span<const Type> arguments) {
  const auto any = [&](Kind kind) { return std::ranges::count(arguments, kind, &Type::kind); };
  if (any(Kind::real)) return Kind::real;
  return any(Kind::integer) == std::ssize(arguments) ? Kind::integer : Kind::number;
}

Type dict_result_type(std::string_view op, const Type& dict) {
  const Type pair = element_of(dict);
  if (pair.elements.size() != 2) return {};
  if (op == "keys") return Type::list_of(pair.elements[0]);
  if (op == "values") return Type::list_of(pair.elements[1]);
  if (op == "get") return Type::optional_of(pair.elements[1]);
  return is_among(op, {"at", "pop", "setdefault"}) ? pair.elements[1] : dict;
}

}  // namespace

Type dict_of(Type key, Type value) {
  Type type = Type::list_of(Type::tuple_of({std::move(key), std::move(value)}));
  type.name = dict_mark;
  return type;
}

bool is_dict(const Type& type) { return type.kind == Kind::list && type.name == dict_mark; }

Type element_of(const Type& type) {
  return type.kind == Kind::list || type.kind == Kind::optional ? type.elements[0] : Type();
}

Type unify(const Type& a, const Type& b) {
  if (a == b) return a;
  if (a.kind == Kind::unknown || b.kind == Kind::unknown) return {};
  if (a.kind == Kind::none) return Type::optional_of(b);
  if (b.kind == Kind::none) return Type::optional_of(a);
  if (a.kind == Kind::optional) return Type::optional_of(unify(a.elements[0], b));
  if (b.kind == Kind::optional) return Type::optional_of(unify(a, b.elements[0]));
  if (a.is_number() && b.is_number()) return Kind::number;
  if (a.kind != b.kind || a.elements.size() != b.elements.size() || a.kind == Kind::opaque) return {};
  Type both(a.kind);
  both.name = a.name.empty() ? b.name : a.name;
  for (size_t i = 0; i < a.elements.size(); ++i) both.elements.push_back(unify(a.elements[i], b.elements[i]));
  return both;
}

Type result_type(const OpRow& row, std::span<const Type> arguments) {
  if (row.define) return row.returns_list ? Type::list_of(Kind::tensor) : Type(Kind::tensor);
  if (row.result.kind != Kind::unknown) return row.result;
  // The rest give a type that depends on those of their arguments.
  const std::string_view op = stem_of(row.name);
  const Type first = arguments.empty() ? Type() : arguments[0];
  if (op.starts_with("dict_")) return dict_result_type(op.substr(op.find('_') + 1), first);
  if (is_among(op, {"__getitem__", "pop", "min", "max", "sum"}) && first.kind == Kind::list)
    return element_of(first);
  if (is_among(op, {"add", "add_", "mul", "slice", "list", "copy", "append", "_set_item", "sorted"}) &&
      (first.kind == Kind::list || first.kind == Kind::string))
    return first;
  if (arguments.empty() || !std::ranges::all_of(arguments, &Type::is_number)) return {};
  if (is_among(op, {"__and__", "__or__", "__xor__"})) return first;
  const bool is_arithmetic =
      is_among(op, {"add", "sub", "mul", "floordiv", "remainder", "neg", "abs", "min", "max"});
  return is_arithmetic ? arithmetic_type(arguments) : op == "choose" ? Type() : Kind::number;
}

}  // namespace braze::detail::torch
