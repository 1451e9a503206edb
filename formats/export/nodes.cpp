#include "formats/export/nodes.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "ir/base/limits.h"

namespace braze::detail::torch {
namespace {

std::optional<DType> floating_dtype(const Json& graph, const std::string& tensor) {
  const Json& recorded = graph.at("tensor_values");
  const auto meta = recorded.find(tensor);
  if (meta == recorded.end()) return std::nullopt;
  static const std::map<int64_t, DType> floating{
      {6, DType::f16}, {7, DType::f32}, {8, DType::f64}, {13, DType::bf16}};
  const auto found = floating.find(integer(meta->at("dtype")));
  return found == floating.end() ? std::nullopt : std::optional(found->second);
}

std::optional<DType> result_dtype(const Json& graph, const Json& node) {
  const Json& outputs = array(node.at("outputs"));
  const std::vector<std::string> results =
      outputs.empty() ? std::vector<std::string>() : tensors_in(outputs[0]);
  return results.empty() ? std::nullopt : floating_dtype(graph, results[0]);
}

std::set<DType> operand_dtypes(const Json& graph, const Json& node) {
  std::set<DType> operands;
  // The ends of a linspace may be tensors, whose dtype says nothing about its own.
  if (node.at("target").get_ref<const std::string&>().find("space.") == std::string::npos)
    for (const Json& input : array(node.at("inputs")))
      for (const std::string& tensor : tensors_in(input.at("arg")))
        if (const std::optional<DType> dtype = floating_dtype(graph, tensor)) operands.insert(*dtype);
  return operands;
}

/// Whether only the default dtype can have decided that of a floating result.
bool takes_default_dtype(const Json& graph, const Json& node) {
  const std::string& target = node.at("target").get_ref<const std::string&>();
  const auto is_op = [&](const char* name) {
    return target.starts_with(fmt::format("torch.ops.aten.{}", name));
  };
  const auto names_dtype = [](const Json& input) { return input.at("arg").contains("as_scalar_type"); };
  const Json& inputs = array(node.at("inputs"));
  return is_op("") && !is_op("float_power") && !is_op("bincount") &&
         std::none_of(inputs.begin(), inputs.end(), names_dtype) && operand_dtypes(graph, node).empty();
}

void add_revealed(const Json& graph, std::set<DType>& revealed, int depth) {
  if (depth > limits::archive_nesting) fail("graphs are nested more than {} deep", limits::archive_nesting);
  for (const Json& node : array(graph.at("nodes"))) {
    if (const std::optional<DType> dtype = result_dtype(graph, node);
        dtype && takes_default_dtype(graph, node))
      revealed.insert(*dtype);
    for (const Json& input : array(node.at("inputs")))
      if (input.at("arg").contains("as_graph"))
        add_revealed(input.at("arg").at("as_graph").at("graph"), revealed, depth + 1);
  }
}

}  // namespace

std::shared_ptr<const std::string> origin_of(const Json& node) {
  const auto metadata = node.find("metadata");
  if (metadata == node.end() || !metadata->contains("stack_trace")) return nullptr;
  constexpr std::string_view opening = "File \"", middle = "\", line ";
  const std::string& trace = metadata->at("stack_trace").get_ref<const std::string&>();
  const size_t file = trace.rfind(opening), line = trace.find(middle, file);
  if (line == std::string::npos || line < file + opening.size()) return nullptr;
  const size_t digits = line + middle.size();
  return std::make_shared<const std::string>(
      trace.substr(file + opening.size(), line - file - opening.size()) + ":" +
      trace.substr(digits, trace.find(',', digits) - digits));
}

std::optional<DType> chosen_dtype(const Json& graph, const Json& node) {
  const std::optional<DType> recorded = result_dtype(graph, node);
  if (!recorded) return std::nullopt;
  std::set<DType> operands = operand_dtypes(graph, node);
  if (operands.empty()) operands.insert(DType::f32);
  return operands == std::set{*recorded} ? std::nullopt : recorded;
}

std::optional<DType> revealed_default_dtype(const Json& graph) {
  std::set<DType> revealed;
  add_revealed(graph, revealed, 0);
  if (revealed.empty()) return std::nullopt;
  return revealed.size() == 1 ? *revealed.begin() : DType::f32;
}

}  // namespace braze::detail::torch
