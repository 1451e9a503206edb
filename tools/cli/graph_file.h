#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "api/module/model.h"
#include "formats/saved_graph.h"
#include "tools/cli/commands.h"
#include "tools/cli/result_keys.h"

namespace braze::detail::cli {

/// What the GRAPH of a command holds.
struct GraphFile {
  std::unique_ptr<Graph> graph;
  Weights weights;

  // Only for an archive, of which `graph` is the method that --method names:
  std::unique_ptr<Model> model;
  std::shared_ptr<const Model::Entry> entry;
  std::map<std::string, int> members;     ///< Those that `graph` reads, by the argument_name of their input.
  std::map<std::string, Datum> defaults;  ///< Of the method's own arguments.
  std::set<std::string> changed;          ///< The members that options have set.
  ResultKeys keys;
};

/// Whether the keys of a method's dict results become a last output of its graph.
enum class Keys : uint8_t { dropped, kept };

/// Reads graph text, a saved graph or an archive, whichever the file holds. An archive's state goes to
/// `device`, and then takes what --train, --eval, --input, --set and --state give. A saved graph's weights
/// take what --state gives.
GraphFile read_graph(const Settings& settings, Device& device = cpu_device(), Keys keys = Keys::dropped);

/// Prints `graph` if `path` is empty, writes its text if `path` ends in `.ir`, and else saves it with those
/// of the weights of `file` that it has inputs for.
void write_graph(const std::string& path, const Graph& graph, const GraphFile& file);

}  // namespace braze::detail::cli
