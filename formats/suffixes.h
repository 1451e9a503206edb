#pragma once

#include <string>
#include <string_view>

// A file that braze writes is in the format that its name promises, or is not written.

namespace braze::detail {

/// Whether `path` ends in `suffix`, which is in lower case, in any case.
bool has_suffix(std::string_view path, std::string_view suffix);

/// Throws an Error if `path` ends as the name of a model or a graph does.
void check_tensors_suffix(const std::string& path);
/// Throws an Error if `path` ends as the name of a file of tensors, or of one of PyTorch's, does.
void check_graph_suffix(const std::string& path);
/// Throws an Error if `path` ends as the name of a model, a graph or a file of tensors does.
void check_report_suffix(const std::string& path);

}  // namespace braze::detail
