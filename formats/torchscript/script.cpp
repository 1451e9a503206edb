#include <algorithm>

#include "formats/torchscript/inliner.h"
#include "ir/ops/alias_analysis.h"

namespace braze::detail::torch {
namespace {

/// upgraders.cpp has the ops whose meaning changed between these.
constexpr int oldest_version = 3, newest_version = 10;

int version_of(Zip& zip) {
  const std::string entry = zip.has(".data/version") ? ".data/version" : "version";
  const std::string text = zip.text(entry);
  const std::string digits = text.substr(0, std::min<size_t>(text.find_first_not_of("0123456789"), 8));
  if (digits.empty()) fail_at(zip.location(entry), "expected a version number");
  const int version = std::stoi(digits);
  if (version < oldest_version || version > newest_version)
    fail_at(zip.location(entry), "TorchScript version {} is not supported; braze reads versions {} to {}",
            version, oldest_version, newest_version);
  return version;
}

/// Whether a member is a constant of one element. Traced code does its arithmetic on sizes and Python numbers
/// with those, but a tensor that it keeps from call to call may be one too.
bool may_be_literal(const Member& member) {
  return member.role == Role::constant && member.value.is_tensor() &&
         member.value.tensor()->type().numel() == 1;
}

/// Takes each such constant that `methods` read and never change out of `members`, and makes its field in
/// `objects` a literal.
void make_literals(const std::vector<Method>& methods, std::vector<Object>& objects,
                   std::vector<Member>& members) {
  std::set<int> read;
  std::set<const Blob*> changed;
  for (const Method& method : methods) {
    const AliasAnalysis aliases(*method.graph);
    for (size_t i = 0; i < method.reads.size(); ++i) {
      const Member& member = members[method.reads[i]];
      if (member.role != Role::constant || !member.value.is_tensor()) continue;
      read.insert(method.reads[i]);
      if (aliases.may_change(Kind::tensor, method.graph->input(method.argument_count() + i)))
        changed.insert(StoredTensor::of(member.value).blob.get());
    }
  }

  std::vector<Member> kept;
  std::vector<int> positions;  // Among those kept, or -1.
  for (const Member& member : members) {
    const bool is_literal = may_be_literal(member) && read.contains(static_cast<int>(positions.size())) &&
                            !changed.contains(StoredTensor::of(member.value).blob.get());
    positions.push_back(is_literal ? -1 : static_cast<int>(kept.size()));
    if (!is_literal) kept.push_back(member);
  }
  for (Object& object : objects)
    for (auto& [name, field] : object.fields) {
      if (field.member < 0) continue;
      const Datum& value = members[field.member].value;
      field.member = positions[field.member];
      for (int& parameter : field.parameters) parameter = positions[parameter];
      if (field.member >= 0) continue;
      field.literal.emplace(value.tensor()->type().dtype, value.tensor()->type().sizes);
      field.literal->set(0, value.tensor()->item());
    }
  members = std::move(kept);
}

class ScriptArchive final : public Archive {
 public:
  explicit ScriptArchive(const std::shared_ptr<Zip>& zip)
      : script_{version_of(*zip), Code(zip), {}, members} {
    format = fmt::format("TorchScript, version {}", script_.version);
    script_.objects = read_module_tree(*zip, script_.code, members);
    for (const Statement& statement : script_.objects[root_object].type.statement->body)
      if (statement.form == Statement::Form::function) methods.push_back(statement.name);
    if (std::ranges::any_of(members, may_be_literal))
      make_literals(trial_methods(), script_.objects, members);
  }

  Method compile(const std::string& dotted) override {
    const size_t last = dotted.rfind('.') + 1;
    const int object = find_object(dotted.substr(0, last));
    const Definition type = object < 0 ? Definition() : script_.objects[object].type;
    const Definition method = type ? type.method(dotted.substr(last)) : Definition();
    if (!method) no_method(dotted);
    for (const char* hooks : {"__forward_pre_hooks__", "__forward_hooks__"})
      if (const Definition list = type.field(hooks);
          list && !list.statement->value.parts.empty() && method.statement->name == "forward")
        fail_at(list.location(),
                "hooks are not supported on the module that is called; call it from another");
    while (true) {
      const size_t known = script_.changing.size();
      Method compiled = Inliner(script_).run(object, method);
      if (script_.changing.size() == known) return compiled;
      ++generation;
    }
  }

 private:
  /// The methods, compiled only to see what they do to the members.
  std::vector<Method> trial_methods() {
    std::vector<Method> compiled;
    for (const std::string& method : methods) {
      try {
        compiled.push_back(compile(method));
      } catch (const Error&) {
        continue;  // It is only an error if it is called.
      }
    }
    script_.changing.clear();
    return compiled;
  }

  /// `path` is empty, or ends in a dot. Gives -1 if it names no object.
  int find_object(std::string_view path) const {
    int object = root_object;
    for (; object >= 0 && !path.empty(); path.remove_prefix(path.find('.') + 1)) {
      const auto& fields = script_.objects[object].fields;
      const auto field = fields.find(std::string(path.substr(0, path.find('.'))));
      object = field == fields.end() ? -1 : field->second.object;
    }
    return object;
  }

  Script script_;
};

}  // namespace

std::unique_ptr<Archive> read_script(const std::shared_ptr<Zip>& zip) {
  return std::make_unique<ScriptArchive>(zip);
}

}  // namespace braze::detail::torch
