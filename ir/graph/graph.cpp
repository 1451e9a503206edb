#include "ir/graph/graph.h"

#include <algorithm>

namespace braze::detail {
namespace {

std::vector<SsaValue*> pointers(const std::vector<std::unique_ptr<SsaValue>>& values) {
  std::vector<SsaValue*> result;
  result.reserve(values.size());
  for (const auto& value : values) result.push_back(value.get());
  return result;
}

template <class T>
const T& constant_argument(const Node& node, size_t index) {
  const Node* constant = node.input(index)->node();
  const T* value = constant ? constant->attribute<T>("value") : nullptr;
  if (!value) bug("argument {} of {} is not a constant of the expected kind", index, node.kind);
  return *value;
}

void copy_contents(const Block& from, Block& to, ValueMap& map) {
  for (const SsaValue* input : from.inputs()) map[input] = copy_input(*input, to);
  for (const Node& node : from.nodes()) copy_node(node, to, map);
  for (const SsaValue* output : from.outputs()) to.add_output(map[output]);
  to.end().location = from.end().location;
}

}  // namespace

void SsaValue::replace_all_uses_with(SsaValue* other) {
  if (other == this) return;
  for (const Use& use : uses_) {
    use.user->inputs_[use.index] = other;
    use.user->add_use(use.index);
  }
  uses_.clear();
}

Node::~Node() = default;

Node* Node::next() const {
  const auto after = std::next(position_);
  return after == block_->nodes_.end() ? &block_->end_ : &*after;
}

std::span<SsaValue* const> Node::operands() const {
  size_t count = 0;
  while (count < inputs_.size() && inputs_[count]->type.is_tensor()) ++count;
  return {inputs_.data(), count};
}

void Node::add_input(SsaValue* value) {
  if (inputs_.empty()) {  // Most nodes have so few, and allocation is the larger part of planning.
    inputs_.reserve(3);
    use_positions_.reserve(6);
  }
  inputs_.push_back(value);
  add_use(inputs_.size() - 1);
}

void Node::add_use(size_t index) {
  std::vector<Use>& uses = inputs_[index]->uses_;
  use_positions_.resize(inputs_.size());
  use_positions_[index] = static_cast<int>(uses.size());
  uses.push_back({this, static_cast<int>(index)});
}

void Node::drop_use(size_t index) {
  std::vector<Use>& uses = inputs_[index]->uses_;
  const Use last = uses.back();
  uses[use_positions_[index]] = last;
  last.user->use_positions_[last.index] = use_positions_[index];
  uses.pop_back();
}

void Node::set_input(size_t index, SsaValue* value) {
  if (inputs_.at(index) == value) return;
  drop_use(index);
  inputs_[index] = value;
  add_use(index);
}

void Node::drop_inputs(size_t first) {
  for (; inputs_.size() > first; inputs_.pop_back()) drop_use(inputs_.size() - 1);
}

std::vector<SsaValue*> Node::outputs() const { return pointers(outputs_); }

SsaValue* Node::add_output(Type type) {
  const int id = block_->graph().id_limit_++;
  return outputs_.emplace_back(std::make_unique<SsaValue>(id, block_, this, std::move(type))).get();
}

Block* Node::add_block() {
  return blocks_.emplace_back(std::make_unique<Block>(&block_->graph(), this)).get();
}

void Node::set_attribute(std::string_view name, Attribute value) {
  const auto old = std::ranges::find(attributes, name, &std::pair<std::string, Attribute>::first);
  if (old != attributes.end())
    old->second = std::move(value);
  else
    attributes.emplace_back(name, std::move(value));
}

int64_t Node::int_argument(size_t index) const { return constant_argument<Scalar>(*this, index).to_int(); }

const Shape& Node::ints_argument(size_t index) const { return constant_argument<Shape>(*this, index); }

const std::string& Node::string_argument(size_t index) const {
  return constant_argument<std::string>(*this, index);
}

void Node::drop_all_uses() {
  for (const auto& block : blocks_) {
    block->end_.drop_all_uses();
    for (auto node = block->nodes_.rbegin(); node != block->nodes_.rend(); ++node) node->drop_all_uses();
  }
  drop_inputs(0);
}

void Node::destroy() {
  for (const auto& output : outputs_)
    if (!output->uses().empty()) bug("removing {}, whose result is still used", kind);
  drop_all_uses();
  block_->nodes_.erase(position_);
}

std::vector<SsaValue*> Block::inputs() const { return pointers(inputs_); }

SsaValue* Block::add_input(Type type, std::string name) {
  inputs_.push_back(std::make_unique<SsaValue>(graph_->id_limit_++, this, nullptr, std::move(type)));
  inputs_.back()->name = std::move(name);
  return inputs_.back().get();
}

std::vector<SsaValue*> Block::take_outputs(size_t first) {
  std::vector<SsaValue*> taken(outputs().begin() + first, outputs().end());
  end_.drop_inputs(first);
  return taken;
}

Node* Block::insert(std::string_view kind, Node* before) {
  const auto position =
      nodes_.emplace(before && before != &end_ ? before->position_ : nodes_.end(), this, kind);
  position->position_ = position;
  return &*position;
}

Node* copy_node(const Node& node, Block& block, ValueMap& map, Node* before) {
  Node* copy = block.insert(node.kind, before);
  copy->location = node.location;
  copy->prim = node.prim;
  copy->pointwise = node.pointwise;
  copy->reduction = node.reduction;
  copy->attributes = node.attributes;
  for (const SsaValue* input : node.inputs()) copy->add_input(map[input]);
  for (const auto& inner : node.blocks()) copy_contents(*inner, *copy->add_block(), map);
  for (size_t i = 0; i < node.output_count(); ++i) {
    const SsaValue* output = node.output(i);
    map[output] = copy->add_output(output->type);
    map[output]->name = output->name;
  }
  return copy;
}

SsaValue* copy_input(const SsaValue& input, Block& block) {
  SsaValue* copy = block.add_input(input.type, input.name);
  copy->declared = std::make_unique<Location>(location_of(input));
  return copy;
}

std::unique_ptr<Graph> copy_graph(const Graph& graph) {
  auto copy = std::make_unique<Graph>();
  ValueMap map(graph);
  copy_contents(graph, *copy, map);
  return copy;
}

Location location_of(const SsaValue& value) {
  if (value.node()) return value.node()->location;
  return value.declared ? *value.declared : Location{};
}

std::string argument_name(const SsaValue& input) {
  const std::string& name = input.name;
  const size_t dot = name.rfind('.');
  const bool numbered = dot != std::string::npos && dot > 0 && dot + 1 < name.size() &&
                        name.find_first_not_of("0123456789", dot + 1) == std::string::npos;
  return numbered ? name.substr(0, dot) : name;
}

}  // namespace braze::detail
