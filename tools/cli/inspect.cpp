#include <algorithm>
#include <cstdio>

#include "tools/cli/job.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

void print_section(const std::string& title, const Rows& rows) {
  if (rows.empty()) return;
  size_t width = 0;
  for (const auto& row : rows) width = std::max(width, row.first.size());
  fmt::print("\n{}\n", title);
  for (const auto& [name, text] : rows) fmt::print("  {:{}}  {}\n", name, width, text);
}

std::string shortened(std::string text) {
  constexpr size_t longest = 100;
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

/// The option that gives an input, with `?` for what the graph leaves open.
std::string flag_for(const std::string& name, const ValueType& type) {
  const std::vector<ValueType> elements = type.elements();
  if (type.kind() == ValueType::Kind::tuple) {
    std::string flags;
    for (size_t i = 0; i < elements.size(); ++i)
      flags += (i ? " " : "") + flag_for(fmt::format("{}.{}", name, i), elements[i]);
    return flags;
  }
  if (is_keyed(type)) return flag_for(name + ".KEY", elements[0].elements()[1]);
  if (is_itemised(type)) return flag_for(name + ".0", elements[0]);
  if (!takes_tensor(type)) return fmt::format("--set {}=?", name);
  std::string sizes = type.sizes() ? "" : "?,...";
  for (const int64_t size : type.sizes().value_or(Shape()))
    sizes += (sizes.empty() ? "" : ",") + (size < 0 ? "?" : std::to_string(size));
  return fmt::format("--shape '{}={}[{}]'", name, dtype_name(type.dtype().value_or(DType::f32)), sizes);
}

void print_inputs(const Job& job, const std::vector<InputInfo>& inputs,
                  const std::vector<std::optional<Value>>& known) {
  Rows rows;
  std::string flags;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputInfo& input = inputs[i];
    if (input.weight && is_archive(job.module)) continue;
    const Value value = known[i].value_or(Value());
    const bool is_tensor = value.kind() == Value::Kind::tensor &&
                           (takes_tensor(input.type) || input.type.kind() == ValueType::Kind::optional);
    std::string text = is_tensor ? value.summary() : input.type.text();
    if (job.source.defaults.contains(input.name))
      text += " = " + shortened(job.source.defaults.at(input.name).summary());
    rows.emplace_back(input.name, input.is_used ? text : text + ", unused");
    if (!known[i]) flags += " " + flag_for(input.name, input.type);
  }
  print_section("Inputs", rows);
  if (!flags.empty()) fmt::print("Without --inputs, it needs:{}\n", flags);
}

void print_outputs(const Inspection& found) {
  Rows rows;
  for (const auto& [type, key, is_open, likely_keys] : found.results)
    rows.emplace_back(
        !is_open                    ? with_key(fmt::format("out{}", rows.size()), key)
        : found.results.size() == 1 ? "out"
                                    : "...",
        type.text() + (likely_keys.empty() ? "" : ", with keys such as " + joined(likely_keys)));
  print_section("Outputs", rows);
}

void print_members(const std::vector<MemberInfo>& members, MemberInfo::Role role, std::string_view title) {
  Rows rows;
  int64_t elements = 0, bytes = 0;
  for (const MemberInfo& member : members) {
    const bool is_tensor = member.value.kind() == Value::Kind::tensor;
    // Every submodule has this flag.
    if (member.role != role || (member.name.ends_with(".training") && !is_tensor)) continue;
    const bool is_frozen = role == MemberInfo::Role::parameter && !member.requires_grad;
    rows.emplace_back(member.name, shortened(member.value.summary()) +
                                       (is_frozen ? ", requires_grad=False" : "") +
                                       (member.aliases.empty() ? "" : ", also " + joined(member.aliases)));
    if (!is_tensor) continue;
    elements += member.value.tensor().numel();
    bytes += member.value.tensor().numel() * dtype_size(member.value.tensor().dtype());
  }
  print_section(elements == 0
                    ? std::string(title)
                    : fmt::format("{}: {}, {}", title, counted(elements, "element"), byte_size(bytes)),
                rows);
}

void print_archive(const Module& module) {
  const std::vector<MemberInfo> members = module.members();
  print_members(members, MemberInfo::Role::parameter, "Parameters");
  print_members(members, MemberInfo::Role::buffer, "Buffers");
  print_members(members, MemberInfo::Role::constant, "Constants");
  print_members(members, MemberInfo::Role::attribute, "Attributes");
  Rows files;
  for (const auto& [name, bytes] : module.extra_files())
    files.emplace_back(name, byte_size(std::ssize(bytes)));
  print_section("Extra files", files);
}

void print_ops(const Inspection& found) {
  std::vector<std::pair<int, std::string>> ops;
  for (const auto& [kind, count] : found.tensor_ops) ops.emplace_back(-count, kind);
  std::ranges::sort(ops);
  Rows rows;
  int total = 0;
  for (const auto& [negated, kind] : ops) {
    rows.emplace_back(kind, std::to_string(-negated));
    total -= negated;
  }
  print_section(fmt::format("Tensor ops: {}", total), rows);
}

void print_problems(const Inspection& found, bool certain, std::string_view title) {
  std::string lines;
  for (const Inspection::Problem& problem : found.problems) {
    if (problem.is_certain != certain) continue;
    lines +=
        fmt::format("  {}\n    {}{}{}\n", problem.message, counted(problem.nodes, "node"),
                    problem.place.empty() ? "" : ", first at " + problem.place, with_key("", problem.origin));
  }
  if (!lines.empty()) fmt::print("\n{}\n{}", title, lines);
}

void print_extra_file(const Settings& settings) {
  const auto found = load_extra_files(settings.graph);
  // It may be in a pipe, or be no archive.
  const std::map<std::string, std::string> files = found ? *found : Job(settings).module.extra_files();
  if (files.contains(settings.extra)) return write_file("-", files.at(settings.extra));
  std::vector<std::string> names;
  for (const auto& file : files) names.push_back(file.first);
  throw error_in(settings.graph, "there is no extra file '{}'; the archive has: {}", settings.extra,
                 joined(names));
}

}  // namespace

void inspect(const Settings& settings) {
  if (!settings.extra.empty()) return print_extra_file(settings);
  Job job(settings);
  const bool has_members = is_archive(job.module);
  const std::vector<InputInfo> inputs = job.source.graph.inputs();
  const std::vector<std::optional<Value>> known = job.inputs.known(job.source.graph, job.source.defaults);
  std::vector<std::optional<Value>> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].weight && !has_members) job.module.replace(inputs[i].name, known[i].value_or(Value()));
    if (!inputs[i].weight && inputs[i].type.kind() != ValueType::Kind::opaque) arguments.push_back(known[i]);
  }
  const Inspection found = job.method.inspect(arguments);

  fmt::print("{}: {}\n", display_name(settings.graph), has_members ? job.module.format() : "a graph");
  if (has_members)
    fmt::print("Methods: {}; this is {}\n", joined(job.module.method_names()), settings.method);
  print_inputs(job, inputs, known);
  print_outputs(found);
  if (has_members) print_archive(job.module);
  print_ops(found);
  print_problems(found, true, "Unsupported or wrong, and reached by every call");
  print_problems(found, false, "Unsupported or wrong, in branches that these options do not decide");
  if (found.problems.empty()) fmt::print("\nEvery op is supported.\n");
  const auto certain = std::ranges::count(found.problems, true, &Inspection::Problem::is_certain);
  std::fflush(stdout);
  if (certain > 0)
    throw error_in(settings.graph, "{} would stop it from running", counted(certain, "problem"));
}

}  // namespace braze::cli
