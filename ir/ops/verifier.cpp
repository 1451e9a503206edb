#include "ir/ops/verifier.h"

#include <algorithm>

#include "ir/ops/verify_primitive.h"

namespace braze::detail {
namespace {

template <class... Args>
void require(bool ok, const Node& node, fmt::format_string<Args...> format, Args&&... args) {
  if (!ok) fail_at(node.location, "{} {}", node.kind, fmt::format(format, std::forward<Args>(args)...));
}

std::string label(const SsaValue& value) {
  return value.name.empty() ? fmt::format("value {}", value.id()) : "%" + value.name;
}

void verify_block_shape(const Node& node, size_t index, size_t inputs, size_t outputs) {
  const Block& block = *node.blocks()[index];
  require(block.input_count() == inputs, node, "needs {} inputs to block{}, but it has {}", inputs, index,
          block.input_count());
  require(block.outputs().size() == outputs, node, "needs {} outputs from block{}, but it has {}", outputs,
          index, block.outputs().size());
}

void verify_branch(const Node& node) {
  require(node.inputs().size() == 1 && node.blocks().size() == 2, node, "needs one condition and two blocks");
  for (const size_t index : {0, 1}) verify_block_shape(node, index, 0, node.output_count());
}

void verify_loop(const Node& node) {
  require(node.inputs().size() >= 2 && node.blocks().size() == 1, node,
          "needs a trip count, a condition and one block");
  const size_t carried = node.inputs().size() - 2;
  require(node.output_count() == carried, node, "carries {} values, but has {} outputs", carried,
          node.output_count());
  verify_block_shape(node, 0, carried + 1, carried + 1);
}

bool holds(const Type& type, const Attribute& value) {
  if (type.kind == Kind::unknown || type.kind == Kind::opaque) return true;
  if (type.kind == Kind::optional) return holds(type.elements.at(0), value);
  if (std::holds_alternative<Scalar>(value)) return type.is_number();
  if (std::holds_alternative<std::string>(value))
    return type.kind == Kind::string || type.kind == Kind::device;
  if (const auto* tensor = std::get_if<HostTensor>(&value))
    return type.is_tensor() && (!type.has_dtype || type.tensor.dtype == tensor->dtype()) &&
           (!type.is_complete() || type.tensor.sizes == tensor->sizes());
  return std::holds_alternative<Elided>(value) || type.kind == Kind::list;
}

void verify_constant(const Node& node) {
  require(node.inputs().empty() && node.output_count() == 1, node, "must have no inputs and one output");
  const Type& type = node.output()->type;
  const auto value = std::find_if(node.attributes.begin(), node.attributes.end(),
                                  [](const auto& attribute) { return attribute.first == "value"; });
  if (value == node.attributes.end())
    require(!type.is_number() && type.kind != Kind::string, node, "of type {} has no value", to_string(type));
  else if (!holds(type, value->second))
    require(false, node, "has a value that is not of type {}", to_string(type));
}

void verify_group(const Node& node) {
  const auto* subgraph = node.attribute<std::shared_ptr<const Graph>>("Subgraph");
  require(subgraph && *subgraph, node, "has no subgraph");
  const Graph& graph = **subgraph;
  require(graph.input_count() == node.inputs().size() && graph.outputs().size() == node.output_count(), node,
          "has {} inputs and {} outputs, but its subgraph has {} and {}", node.inputs().size(),
          node.output_count(), graph.input_count(), graph.outputs().size());
  verify(graph);
}

void verify_structure(const Node& node) {
  if (node.kind == kinds::branch) return verify_branch(node);
  if (node.kind == kinds::loop) return verify_loop(node);
  if (node.kind == kinds::constant) verify_constant(node);
  if (node.kind == kinds::group) verify_group(node);
  if (node.kind == kinds::guard)
    require(!node.inputs().empty() && node.output_count() == 0, node, "must have an input and no outputs");
  if (node.kind == kinds::list_construct || node.kind == kinds::tuple_construct)
    require(node.output_count() == 1, node, "has one output, not {}", node.output_count());
  if (node.kind == kinds::list_unpack || node.kind == kinds::tuple_unpack)
    require(node.inputs().size() == 1, node, "takes one input, not {}", node.inputs().size());
  if (node.prim != Prim::none) verify_primitive(node);
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), visible_(graph), uses_seen_(graph) {}

  void verify_block(const Block& block) {
    std::vector<SsaValue*> defined = block.inputs();
    for (const SsaValue* input : defined) visible_[input] = true;
    for (const Node& node : block.nodes()) {
      verify_inputs(node);
      verify_structure(node);
      for (const auto& inner : node.blocks()) verify_block(*inner);
      for (SsaValue* output : node.outputs()) {
        visible_[output] = true;
        defined.push_back(output);
      }
    }
    verify_inputs(block.end());
    for (const SsaValue* value : defined) {
      visible_[value] = false;
      verify_uses(*value);
    }
  }

 private:
  void verify_inputs(const Node& node) {
    for (const SsaValue* input : node.inputs()) {
      require(input && &input->block()->graph() == &graph_, node, "uses a value of another graph");
      if (!visible_[input])
        require(false, node, "uses {}, which is not defined at this point", label(*input));
      ++uses_seen_[input];
    }
  }

  void verify_uses(const SsaValue& value) {
    const auto is_real = [&](const Use& use) {
      return use.index < use.user->inputs().size() && use.user->input(use.index) == &value;
    };
    if (value.uses().size() != uses_seen_[&value] ||
        !std::all_of(value.uses().begin(), value.uses().end(), is_real))
      fail_at(location_of(value), "the use list of {} does not match the nodes that use it", label(value));
  }

  const Graph& graph_;
  ValueTable<bool> visible_;
  ValueTable<size_t> uses_seen_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).verify_block(graph); }

}  // namespace braze::detail
