#include <braze/graph.h>

#include <ostream>

#include "api/access.h"
#include "formats/files.h"
#include "formats/suffixes.h"
#include "fuser/passes/registry.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"

namespace braze {
namespace {

using detail::api::Access;

/// Whether a node is a guard that only says that an input is a tensor or a number, as its annotation does.
bool restates_signature(const detail::Node& node) {
  return node.kind == detail::kinds::guard &&
         (node.attributes.empty() || node.attribute<std::string>("number"));
}

void collect_ops(const detail::Block& block, std::vector<std::string>& ops) {
  for (const detail::Node& node : block.nodes()) {
    if (!restates_signature(node)) ops.push_back(node.kind);
    for (const auto& inner : node.blocks()) collect_ops(*inner, ops);
  }
}

}  // namespace

Graph Graph::parse(std::string_view text, const std::string& name) {
  return Access::outer(detail::api::GraphState{detail::parse_graph(text, name)});
}

std::string Graph::text() const { return detail::to_string(*Access::inner(*this).graph); }

void Graph::save(const std::string& path) const {
  detail::check_graph_suffix(path);
  const auto& [graph, weights] = Access::inner(*this);
  if (!detail::has_suffix(path, ".ir")) return detail::save_graph(path, *graph, weights);
  if (!weights.empty())
    detail::fail_at(detail::in_file(path), "text cannot hold this graph's weights; save it as a .braze file");
  detail::write_file(path, text());
}

std::vector<std::string> Graph::ops() const {
  std::vector<std::string> found;
  collect_ops(*Access::inner(*this).graph, found);
  return found;
}

Graph Graph::run_pass(const std::string& name) const {
  const detail::NamedPass* pass = detail::find_pass(name);
  if (!pass) detail::fail("{}", detail::unknown_pass_message(name));
  const auto& [graph, weights] = Access::inner(*this);
  std::unique_ptr<detail::Graph> copy = detail::copy_graph(*graph);
  pass->run(*copy);
  return Access::outer(detail::api::GraphState{std::move(copy), weights});
}

std::ostream& operator<<(std::ostream& stream, const Graph& graph) { return stream << graph.text(); }

}  // namespace braze
