#include "formats/torchscript/code.h"

#include <algorithm>

#include "formats/torch/static_types.h"
#include "ir/base/limits.h"

namespace braze::detail::torch {

bool Definition::derives_from(std::string_view base) const { return statement->value.text == base; }

Definition Definition::method(std::string_view name) const {
  for (const Statement& inner : statement->body)
    if (inner.form == Statement::Form::function && inner.name == name) return {&inner, source};
  return {};
}

Definition Definition::field(std::string_view name) const {
  for (const Statement& inner : statement->body) {
    const Expression& target = inner.target;
    if (inner.form == Statement::Form::assign && target.form == Expression::Form::name && target.text == name)
      return {&inner, source};
  }
  return {};
}

bool Definition::lists(std::string_view declaration, std::string_view name) const {
  const Definition list = field(declaration);
  return list && std::ranges::any_of(list.statement->value.parts, [&](const Expression& item) {
           return item.value.kind() == Kind::string && item.value.string() == name;
         });
}

Definition Code::find(const std::string& name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return {};
  std::string entry = "code/" + name.substr(0, dot);
  std::ranges::replace(entry, '.', '/');
  entry += ".py";
  if (!zip_->has(entry)) return {};
  auto file = files_.find(entry);
  if (file == files_.end()) {
    auto source = std::make_shared<const Source>(Source{zip_->name() + "/" + entry, zip_->text(entry)});
    file = files_.emplace(entry, File{source, parse_python(source)}).first;
  }
  for (const Statement& statement : file->second.statements)
    if (statement.name == std::string_view(name).substr(dot + 1)) return {&statement, file->second.source};
  return {};
}

Type Code::class_type(const std::string& name, int depth) {
  const Definition found = find(name);
  if (!found || found.derives_from("Enum")) return {};
  Type result(found.derives_from("NamedTuple") ? Kind::tuple : Kind::opaque);
  result.name = name;
  for (const Statement& field : found.statement->body)
    if (result.kind == Kind::tuple) result.elements.push_back(type(field.annotation, depth + 1));
  return result;
}

Type Code::type(const Expression& annotation, int depth) {
  constexpr int most_parts = 4096;
  parts_ = depth == 0 ? 0 : parts_ + 1;
  if (depth > limits::archive_nesting || parts_ > most_parts) fail("a type is too large, or contains itself");
  static const std::map<std::string, Kind> simple{
      {"Tensor", Kind::tensor}, {"int", Kind::integer},   {"float", Kind::real},
      {"bool", Kind::boolean},  {"str", Kind::string},    {"number", Kind::number},
      {"Scalar", Kind::number}, {"Device", Kind::device}, {"NoneType", Kind::none}};
  if (annotation.form == Expression::Form::literal) return annotation.value.is_none() ? Kind::none : Type();
  if (annotation.form != Expression::Form::subscript) {
    const auto found = simple.find(annotation.dotted());
    return found == simple.end() ? class_type(annotation.dotted(), depth) : found->second;
  }
  const std::string& head = annotation.parts[0].text;
  const Expression& inside = annotation.parts[1];
  std::vector<Type> parts;
  if (inside.form != Expression::Form::tuple) parts.push_back(type(inside, depth + 1));
  for (const Expression& part : inside.parts)
    if (inside.form == Expression::Form::tuple) parts.push_back(type(part, depth + 1));
  if (head == "Tuple") return Type::tuple_of(std::move(parts));
  if (head == "Dict" && parts.size() == 2) return dict_of(parts[0], parts[1]);
  if (parts.size() != 1) return {};
  if (head == "List") return Type::list_of(parts[0]);
  if (head == "Optional") return Type::optional_of(parts[0]);
  return head == "Final" || head == "Future" ? parts[0] : Type();
}

}  // namespace braze::detail::torch
