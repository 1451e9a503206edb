#include "formats/export/schema.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/base/error.h"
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
  if (text(node.at("target")).find("space.") == std::string::npos)
    for (const Json& input : array(node.at("inputs")))
      for (const std::string& tensor : tensors_in(input.at("arg")))
        if (const std::optional<DType> dtype = floating_dtype(graph, tensor)) operands.insert(*dtype);
  return operands;
}

/// Whether only the default dtype can have decided that of a floating result.
bool takes_default_dtype(const Json& graph, const Json& node) {
  const std::string& target = text(node.at("target"));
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

Json::const_iterator Choice::checked(const Json& json) {
  if (!json.is_object() || json.size() != 1)
    fail("expected an object with one key, but got {}", json.type_name());
  return json.begin();
}

const Json& array(const Json& json) {
  if (!json.is_array()) fail("expected an array, but got {}", json.type_name());
  return json;
}

int64_t integer(const Json& json) {
  if (!json.is_number_integer()) fail("expected an integer, but got {}", json.type_name());
  return json.get<int64_t>();
}

std::vector<std::string> tensors_in(const Json& argument) {
  const Choice choice(argument);
  if (choice.name == "as_tensor") return {choice.value.at("name").get<std::string>()};
  std::vector<std::string> names;
  if (choice.name == "as_tensors")
    for (const Json& item : array(choice.value)) names.push_back(item.at("name").get<std::string>());
  return names;
}

int64_t dtype_code(const Json& json) {
  constexpr int64_t bfloat16 = 13;
  const int64_t code = integer(json);
  if (code < 1 || code > bfloat16) fail("the dtype numbered {} in the export schema is not supported", code);
  return code == bfloat16 ? torch_code(DType::bf16) : code - 1;
}

Type tensor_type(const Json& meta) {
  constexpr int64_t strided = 7;
  if (integer(meta.at("layout")) != strided) fail("sparse tensors are not supported");
  Type type(Kind::tensor);
  type.has_dtype = type.has_rank = true;
  type.tensor.dtype = dtype_from_torch_code(dtype_code(meta.at("dtype")));
  Shape known;
  for (const Json& size : array(meta.at("sizes"))) {
    known.push_back(size.contains("as_int") ? integer(size.at("as_int")) : 1);
    type.tensor.sizes.push_back(size.contains("as_int") ? known.back() : Type::unknown_size);
  }
  check_sizes(known);
  return type;
}

std::shared_ptr<const std::string> origin_of(const Json& node) {
  const auto metadata = node.find("metadata");
  if (metadata == node.end() || !metadata->contains("stack_trace")) return nullptr;
  constexpr std::string_view opening = "File \"", middle = "\", line ";
  const std::string& trace = text(metadata->at("stack_trace"));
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
