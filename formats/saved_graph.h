#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

// A graph and its weights in one file. docs/passes.md describes the format.

namespace braze::detail {

/// Where a weight's elements lie in memory. Weights with one `storage` share it, and have one dtype.
struct WeightView {
  int64_t storage = 0, offset = 0;
  Shape strides;
};

/// The values of the tensors that are bound to a graph's inputs, each under the argument_name() of its input.
/// api/module/weights.h converts them to and from tensors.
struct Weights : std::map<std::string, HostTensor> {
  using map::map;

  /// For those that are not contiguous, or that overlap another.
  std::map<std::string, WeightView> views;
  /// Those that require no gradient: a model's frozen parameters, its buffers and its constants.
  std::set<std::string> untrained;
};

struct SavedGraph {
  std::unique_ptr<Graph> graph;
  Weights weights;
};

/// The file's bytes, which depend on nothing but the graph's text and the weights.
/// Throws an Error for a weight that names no input.
std::string encode_saved_graph(const Graph& graph, const Weights& weights = {});
/// Writes the whole file or, if that fails, leaves `path` as it was.
void save_graph(const std::string& path, const Graph& graph, const Weights& weights = {});

/// Whether `bytes` begin as a saved graph does, of any version, intact or not.
bool is_saved_graph(std::string_view bytes);
/// Throws an Error that names the file `name` if it is truncated, corrupt or of a newer version.
SavedGraph parse_saved_graph(std::string_view bytes, const std::string& name);

}  // namespace braze::detail
