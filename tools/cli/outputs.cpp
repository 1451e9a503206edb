#include "tools/cli/outputs.h"

#include "formats/files.h"
#include "formats/suffixes.h"
#include "formats/tensor_file.h"
#include "ir/base/error.h"

namespace braze::detail::cli {
namespace {

struct Output {
  const char* option;
  std::string path;
  FileIdentity file;
};

void check_suffixes(const Settings& settings, bool is_run) {
  const char* option = "--output";
  try {
    (is_run ? check_tensors_suffix : check_graph_suffix)(settings.output);
    option = "--save-state";
    check_tensors_suffix(settings.save_state);
    option = "--report";
    check_report_suffix(settings.report);
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", option, error.message()));
  }
}

void check_apart_from_inputs(const Settings& settings, const std::vector<Output>& outputs) {
  for (const auto& [option, named] : input_paths(settings)) {
    const bool is_state = option == std::string_view("--state");
    const bool holds_tensors = option != std::string_view("GRAPH") && option != std::string_view("--rules");
    const std::vector<std::string> paths = holds_tensors ? files_behind(named) : std::vector{named};
    const bool is_whole_state = is_state && settings.states.size() == 1 && paths.size() == 1;
    for (const std::string& path : paths) {
      const FileIdentity input = FileIdentity::of(path, false);
      for (const Output& output : outputs)
        if (input.is_regular && input.missing.empty() && input == output.file &&
            !(is_whole_state && output.option == std::string_view("--save-state")))
          throw UsageError(fmt::format("{} {} would overwrite {}, which is read as {}", output.option,
                                       output.path, display_name(path), option));
    }
  }
}

}  // namespace

std::vector<std::pair<const char*, std::string>> input_paths(const Settings& settings) {
  std::vector<std::pair<const char*, std::string>> paths{{"GRAPH", settings.graph},
                                                         {"--inputs", settings.inputs},
                                                         {"--expect", settings.expect},
                                                         {"--weights", settings.weights}};
  for (const std::string& path : settings.states) paths.emplace_back("--state", path);
  for (const std::string& path : settings.rules) paths.emplace_back("--rules", path);
  for (const std::string& word : settings.input_files)
    paths.emplace_back("--input", word.substr(word.find('=') + 1));
  std::erase_if(paths, [](const auto& each) { return each.second.empty(); });
  return paths;
}

void check_outputs(const Settings& settings, bool is_run) {
  std::vector<Output> outputs;
  for (const auto& [option, path] : {std::pair("--output", settings.output),
                                     {"--report", settings.report},
                                     {"--save-state", settings.save_state}}) {
    if (path.empty()) continue;
    const FileIdentity file = FileIdentity::of(path, true);
    for (const Output& earlier : outputs)
      if (earlier.file == file && !file.is_device)
        throw UsageError(
            fmt::format("{} {} and {} {} are the same file", earlier.option, earlier.path, option, path));
    outputs.push_back({option, path, file});
  }
  if (outputs.empty()) return;
  check_apart_from_inputs(settings, outputs);
  check_suffixes(settings, is_run);
}

}  // namespace braze::detail::cli
