#include <algorithm>
#include <cstdio>

#include "formats/files.h"
#include "fuser/lower/survey.h"
#include "ir/ops/host_objects.h"
#include "ir/ops/verifier.h"
#include "runtime/reference/evaluator.h"
#include "tools/cli/inputs.h"
#include "tools/cli/text.h"

namespace braze::detail::cli {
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
std::string flag_for(const std::string& name, const Type& type) {
  if (type.kind == Kind::tuple) {
    std::string flags;
    for (size_t i = 0; i < type.elements.size(); ++i)
      flags += (i ? " " : "") + flag_for(fmt::format("{}.{}", name, i), type.elements[i]);
    return flags;
  }
  if (is_keyed(type)) return flag_for(name + ".KEY", type.elements[0].elements[1]);
  if (type.kind == Kind::list && !type.elements[0].is_number())
    return flag_for(name + ".0", type.elements[0]);
  if (!type.is_tensor() && type.kind != Kind::unknown) return fmt::format("--set {}=?", name);
  std::string sizes = type.has_rank ? "" : "?,...";
  for (const int64_t size : type.tensor.sizes)
    sizes += (sizes.empty() ? "" : ",") + (size == Type::unknown_size ? "?" : std::to_string(size));
  return fmt::format("--shape '{}={}[{}]'", name, short_name(type.has_dtype ? type.tensor.dtype : DType::f32),
                     sizes);
}

void print_inputs(const GraphFile& file, const std::vector<std::optional<Datum>>& arguments) {
  Rows rows;
  std::string flags;
  for (size_t i = 0; i + file.members.size() < arguments.size(); ++i) {
    const SsaValue& input = *file.graph->input(i);
    const std::string name = argument_name(input);
    const bool is_given = arguments[i] && arguments[i]->is_tensor();
    std::string text = is_given ? to_string(arguments[i]->tensor()->type()) : to_string(input.type);
    if (file.defaults.contains(name)) text += " = " + shortened(text_of(file.defaults.at(name)));
    rows.emplace_back(name, input.uses().empty() ? text + ", unused" : text);
    if (!arguments[i]) flags += " " + flag_for(name, input.type);
  }
  print_section("Inputs", rows);
  if (!flags.empty()) fmt::print("Without --inputs, it needs:{}\n", flags);
}

/// For a result that the given inputs do not decide.
void add_open_result(Rows& rows, const GraphFile& file, const Type& type, bool is_only) {
  const std::vector<std::string>& keys = file.keys.spelled();
  if (file.keys.are_spelled_exactly()) {
    for (size_t i = 0; i < keys.size(); ++i)
      rows.emplace_back(with_key(fmt::format("out{}", i), keys[i]),
                        to_string(type.kind == Kind::tuple  ? type.elements[i]
                                  : type.kind == Kind::list ? type.elements[0]
                                                            : type));
    return;
  }
  rows.emplace_back(is_only ? "out" : "...",
                    to_string(type) + (keys.empty() ? "" : ", with keys such as " + joined(keys)));
}

void print_outputs(const GraphFile& file, const Survey& found) {
  Rows rows;
  const size_t count = file.model ? file.entry->method.result_count() : found.results.size();
  for (size_t i = 0; i < count; ++i) {
    if (!found.results[i] || (file.keys.has_output() && !found.results.back())) {
      add_open_result(rows, file, file.graph->outputs()[i]->type, count == 1);
      continue;
    }
    const std::vector<Datum> leaves = flatten({*found.results[i]});
    const std::vector<std::string> keys =
        file.keys.of(*found.results[i], found.results.back().value_or(Datum()));
    for (size_t j = 0; j < leaves.size(); ++j)
      rows.emplace_back(
          with_key(fmt::format("out{}", rows.size()), keys[j]),
          leaves[j].is_tensor() ? to_string(leaves[j].tensor()->type()) : to_string(leaves[j].type()));
  }
  print_section("Outputs", rows);
}

void print_members(const Archive& archive, Role role, std::string_view title) {
  Rows rows;
  int64_t elements = 0, bytes = 0;
  for (const Member& member : archive.members) {
    // Every submodule has this flag.
    if (member.role != role || (member.name.ends_with(".training") && !member.value.is_tensor())) continue;
    const bool is_frozen = role == Role::parameter && !member.requires_grad;
    rows.emplace_back(member.name, shortened(text_of(member.value)) +
                                       (is_frozen ? ", requires_grad=False" : "") +
                                       (member.aliases.empty() ? "" : ", also " + joined(member.aliases)));
    if (!member.value.is_tensor()) continue;
    elements += member.value.tensor()->type().numel();
    bytes += member.value.tensor()->type().bytes();
  }
  print_section(elements == 0
                    ? std::string(title)
                    : fmt::format("{}: {}, {}", title, counted(elements, "element"), byte_size(bytes)),
                rows);
}

void print_archive(const Archive& archive) {
  print_members(archive, Role::parameter, "Parameters");
  print_members(archive, Role::buffer, "Buffers");
  print_members(archive, Role::constant, "Constants");
  print_members(archive, Role::attribute, "Attributes");
  Rows files;
  for (const auto& [name, bytes] : archive.extra_files)
    files.emplace_back(name, byte_size(std::ssize(bytes)));
  print_section("Extra files", files);
}

void print_ops(const Survey& found) {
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

void print_problems(const Survey& found, bool certain, std::string_view title) {
  std::string lines;
  for (const Survey::Problem& problem : found.problems) {
    if (problem.is_certain != certain) continue;
    const Location& at = problem.location;
    lines += fmt::format("  {}\n    {}", problem.message, counted(problem.count, "node"));
    if (at.source) lines += fmt::format(", first at {}:{}:{}", at.source->name, at.line, at.column);
    lines += at.origin ? fmt::format(" ({})\n", *at.origin) : "\n";
  }
  if (!lines.empty()) fmt::print("\n{}\n{}", title, lines);
}

void print_extra_file(const Archive& archive, const std::string& wanted) {
  if (const auto found = archive.extra_files.find(wanted); found != archive.extra_files.end())
    return write_file("-", found->second);
  std::vector<std::string> names;
  for (const auto& file : archive.extra_files) names.push_back(file.first);
  fail_at(in_file(archive.name), "there is no extra file '{}'; the archive has: {}", wanted,
          names.empty() ? "none" : joined(names));
}

}  // namespace

void inspect(const Settings& settings) {
  if (!settings.extra.empty() && is_archive_file(settings.graph))
    return print_extra_file(*open_archive(settings.graph), settings.extra);
  const GraphFile file = read_graph(settings, cpu_device(), Keys::kept);
  if (!settings.extra.empty()) return print_extra_file(file.model->archive(), settings.extra);
  verify(*file.graph);
  const std::vector<std::optional<Datum>> arguments = Inputs(settings, file).bind_known(*file.graph);
  const Survey found = survey(*file.graph, arguments, fold_pointwise);

  fmt::print("{}: {}\n", display_name(settings.graph), file.model ? file.model->archive().format : "a graph");
  if (file.model)
    fmt::print("Methods: {}; this is {}\n", joined(file.model->archive().methods), settings.method);
  print_inputs(file, arguments);
  print_outputs(file, found);
  if (file.model) print_archive(file.model->archive());
  print_ops(found);
  print_problems(found, true, "Unsupported or wrong, and reached by every call");
  print_problems(found, false, "Unsupported or wrong, in branches that these options do not decide");
  if (found.problems.empty()) fmt::print("\nEvery op is supported.\n");
  const auto certain = std::ranges::count(found.problems, true, &Survey::Problem::is_certain);
  std::fflush(stdout);
  if (certain > 0)
    fail_at(in_file(display_name(settings.graph)), "{} would stop it from running",
            counted(certain, "problem"));
}

}  // namespace braze::detail::cli
