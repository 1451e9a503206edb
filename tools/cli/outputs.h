#pragma once

#include "tools/cli/commands.h"

namespace braze::cli {

/// Throws a UsageError if the command would write over a file that it reads, write two things to one file, or
/// write a file in another format than its name says. `--save-state` may replace the one file of `--state`.
/// `--output` is for tensors if `is_run`, and else for a graph.
void check_outputs(const Settings& settings, bool is_run);

/// Every file that the options name for reading.
std::vector<std::pair<const char*, std::string>> input_paths(const Settings& settings);

/// Writes the whole file or leaves it as it was; `-` is standard output.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace braze::cli
