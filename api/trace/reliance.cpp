#include "api/trace/reliance.h"

#include <algorithm>

#include "ir/ops/table.h"

namespace braze::detail::api {

void Reliance::add_input(const SsaValue* input, const Datum& example) {
  Assumption& assumed = matched_.emplace_back(Assumption{static_cast<int>(inputs_.size()), example.type()});
  if (example.kind() == Kind::string) assumed.value = example;
  std::ranges::fill(assumed.type.tensor.sizes, Type::unknown_size);
  assumed.type.has_strides = false;
  inputs_.push_back(input);
  examples_.push_back(example);
  type_read_.push_back(false);
}

Assumptions Reliance::read() const {
  Assumptions read{matched_};
  for (Assumption& assumed : read.inputs) {
    Type& type = assumed.type;
    type.has_strides = assumed.has_exact_strides;
    // Code may ask any value is_none() or is_tensor(). Whether a number is a float shows only in dtypes.
    if (assumed.value)
      type = Type();
    else if (!type_read_[assumed.input])
      type = type.is_number() ? Kind::number : type.kind;
  }
  return read;
}

size_t Reliance::position_of(const SsaValue* input) const {
  const auto by_id = [](const SsaValue* value) { return value->id(); };
  return std::ranges::lower_bound(inputs_, input->id(), {}, by_id) - inputs_.begin();
}

void Reliance::on_type(const SsaValue* tensor) {
  if (!tensor->node()) {
    type_read_[position_of(tensor)] = true;
    return;
  }
  type_read_.assign(type_read_.size(), true);
  if (ranks_vary_) on_sizes(tensor);
}

void Reliance::on_size(const SsaValue* tensor, int64_t dim) {
  if (tensor->node()) return on_sizes(tensor);
  on_type(tensor);
  matched_[position_of(tensor)].type.tensor.sizes[dim] = tensor->tensor().sizes[dim];
}

void Reliance::on_lowering(const SsaValue* tensor) {
  for (size_t i = 0; i < inputs_.size(); ++i) type_read_[i] = type_read_[i] || !examples_[i].is_tensor();
  follow({tensor, Depth::lowering});
}

void Reliance::on_call(const Reliance& callee, const std::vector<SsaValue*>& arguments) {
  for (const Assumption& assumed : callee.matched_) {
    const SsaValue* argument = arguments[assumed.input];
    if (callee.type_read_[assumed.input]) on_type(argument);
    for (int64_t dim = 0; dim < assumed.type.tensor.rank(); ++dim)
      if (assumed.type.tensor.sizes[dim] != Type::unknown_size) on_size(argument, dim);
    if (assumed.type.has_strides)
      follow({argument, assumed.has_exact_strides ? Depth::strides : Depth::lowering});
    if (assumed.value) on_value(argument);
  }
  ranks_vary_ |= callee.ranks_vary_;
}

void Reliance::follow(Need first) {
  for (std::vector<Need> pending{first}; !pending.empty();) {
    const auto [value, depth] = pending.back();
    pending.pop_back();
    if (!followed_[static_cast<int>(depth)].insert(value).second) continue;
    const Node* node = value->node();
    if (!node) {
      const size_t position = position_of(value);
      Assumption& assumed = matched_[position];
      if (value->type.is_number()) assumed.value = examples_[position];
      if (!value->type.is_tensor()) continue;
      type_read_[position] = true;
      assumed.type.tensor.sizes = value->tensor().sizes;
      // Strides decide what aliases what, so they matter to a graph that was lowered while it was traced.
      assumed.type.has_strides |= depth != Depth::sizes;
      assumed.has_exact_strides |= depth == Depth::strides;
      continue;
    }
    // Whatever a subgraph gives may come from the strides of its arguments.
    const Depth needed = node->kind == kinds::group && depth == Depth::sizes ? Depth::lowering : depth;
    const std::optional<Overload> overload = find_overload(*node);
    const bool is_tensor_op = overload && overload->row->define;
    const bool reads_strides = overload && overload->row->reads_strides;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const SsaValue* input = node->input(i);
      const bool is_only_data = is_tensor_op && input->type.is_number() &&
                                overload->parameter(i, node->inputs().size()).takes_live_number();
      if (!is_only_data) pending.push_back({input, reads_strides ? Depth::strides : needed});
    }
  }
}

}  // namespace braze::detail::api
