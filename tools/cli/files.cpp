#include <braze/tensor_files.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace braze::cli {
namespace {

/// Which file a path leads to, however it is spelt or linked.
struct FileIdentity {
  uint64_t device = 0, inode = 0;
  uint32_t type = 0;              ///< Such as S_IFREG.
  std::filesystem::path missing;  ///< Where a file that does not exist would be made.

  bool operator==(const FileIdentity&) const = default;
};

/// `-` stands for the descriptor `stream`.
FileIdentity identity_of(std::filesystem::path path, int stream) {
  struct stat status{};
  if ((path == "-" ? fstat(stream, &status) : stat(path.c_str(), &status)) == 0)
    return {status.st_dev, status.st_ino, status.st_mode & S_IFMT};
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && is_symlink(path, ignored); ++links)
    path = path.parent_path() / read_symlink(path, ignored);
  const std::filesystem::path whole = weakly_canonical(absolute(path, ignored), ignored);
  return {.missing = whole.empty() ? path : whole};
}

struct Output {
  const char* option;
  std::string path;
  FileIdentity file;
};

/// Every file that the options name for reading.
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

void check_suffixes(const Settings& settings, bool is_run) {
  const char* option = "--output";
  try {
    check_file_name(settings.output, is_run ? FileContents::tensors : FileContents::graph);
    option = "--save-state";
    check_file_name(settings.save_state, FileContents::tensors);
    option = "--report";
    check_file_name(settings.report, FileContents::json);
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", option, cause_of(error)));
  }
}

void check_apart_from_inputs(const Settings& settings, const std::vector<Output>& outputs) {
  for (const auto& [option, named] : input_paths(settings)) {
    const bool is_state = option == std::string_view("--state");
    const bool holds_tensors = option != std::string_view("GRAPH") && option != std::string_view("--rules");
    const std::vector<std::string> paths = holds_tensors ? tensor_file_paths(named) : std::vector{named};
    const bool is_whole_state = is_state && settings.states.size() == 1 && paths.size() == 1;
    for (const std::string& path : paths) {
      const FileIdentity input = identity_of(path, STDIN_FILENO);
      for (const Output& output : outputs)
        if (input.type == S_IFREG && input == output.file &&
            !(is_whole_state && output.option == std::string_view("--save-state")))
          throw UsageError(fmt::format("{} {} would overwrite {}, which is read as {}", output.option,
                                       output.path, display_name(path), option));
    }
  }
}

}  // namespace

void check_files(const Settings& settings, bool is_run) {
  if (std::ranges::count_if(input_paths(settings), [](const auto& each) { return each.second == "-"; }) > 1)
    throw UsageError("only one file can be -, since standard input is read once");
  std::vector<Output> outputs;
  for (const auto& [option, path] : {std::pair("--output", settings.output),
                                     {"--report", settings.report},
                                     {"--save-state", settings.save_state}}) {
    if (path.empty()) continue;
    const FileIdentity file = identity_of(path, STDOUT_FILENO);
    for (const Output& earlier : outputs)
      if (earlier.file == file && file.type != S_IFCHR)
        throw UsageError(
            fmt::format("{} {} and {} {} are the same file", earlier.option, earlier.path, option, path));
    outputs.push_back({option, path, file});
  }
  if (outputs.empty()) return;
  check_apart_from_inputs(settings, outputs);
  check_suffixes(settings, is_run);
}

void write_file(const std::string& path, std::string_view bytes) {
  FileBatch batch;
  batch.add(path, bytes);
  batch.commit();
}

}  // namespace braze::cli
