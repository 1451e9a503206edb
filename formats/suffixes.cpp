#include "formats/suffixes.h"

#include <algorithm>
#include <initializer_list>

#include "ir/base/error.h"

namespace braze::detail {
namespace {

void refuse_suffixes(const std::string& path, std::initializer_list<std::string_view> suffixes,
                     std::string_view what, std::string_view instead) {
  for (const std::string_view suffix : suffixes)
    if (has_suffix(path, suffix))
      fail_at(in_file(path), "braze does not write {} as a {} file; end the name in {}", what, suffix,
              instead);
}

}  // namespace

bool has_suffix(std::string_view path, std::string_view suffix) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  return path.size() >= suffix.size() &&
         std::ranges::equal(path.substr(path.size() - suffix.size()), suffix, {}, lower);
}

void check_tensors_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".ir", ".braze", ".json"}, "tensors", ".safetensors or .npz");
}

void check_graph_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".safetensors", ".npz", ".npy", ".json"}, "a graph",
                  ".braze or .ir");
}

void check_report_suffix(const std::string& path) {
  refuse_suffixes(path, {".pt", ".pt2", ".pth", ".ir", ".braze", ".safetensors", ".npz", ".npy"}, "a report",
                  ".json");
}

}  // namespace braze::detail
