#include "api/trace/reliance.h"

#include <algorithm>

#include "ir/ops/table.h"

namespace braze::detail::api {

Pattern::Pattern(const Datum& example) : kind(example.kind()) {
  if (kind == Kind::string) value = example;
  if (kind != Kind::tensor) return;
  type = example.tensor()->type();
  std::ranges::fill(type.sizes, Type::unknown_size);
}

bool Pattern::admits(const Datum& argument) const {
  if (kind != Kind::tensor) {
    if (argument.kind() != kind) return false;
    if (!value) return true;
    return kind == Kind::string ? argument.string() == value->string()
                                : argument.number().identical(value->number());
  }
  if (!argument.is_tensor()) return false;
  const TensorType& given = argument.tensor()->type();
  if (given.dtype != type.dtype || given.sizes.size() != type.sizes.size()) return false;
  for (size_t d = 0; d < type.sizes.size(); ++d)
    if (type.sizes[d] != Type::unknown_size && type.sizes[d] != given.sizes[d]) return false;
  return !(strides_read || lowered) || given.strides == type.strides;
}

void Pattern::guard(Guards& guards, SsaValue* input) const {
  if (value) return guards.on_value(input, *value);
  // Code may ask any value is_none() or is_tensor(). Whether a number is a float shows only in dtypes.
  if (kind != Kind::tensor || !type_read)
    return guards.on_kind(input, Type(kind).is_number() && !type_read ? Kind::number : kind);
  Type relied_on(type);
  relied_on.has_strides = strides_read;
  guards.on_type(input, relied_on);
}

void Reliance::add_input(const SsaValue* input, const Datum& example) {
  inputs_.push_back(input);
  examples_.push_back(example);
  patterns_.emplace_back(example);
}

size_t Reliance::position_of(const SsaValue* input) const {
  const auto by_id = [](const SsaValue* value) { return value->id(); };
  return std::ranges::lower_bound(inputs_, input->id(), {}, by_id) - inputs_.begin();
}

void Reliance::on_type(const SsaValue* tensor) {
  if (!tensor->node()) {
    patterns_[position_of(tensor)].type_read = true;
    return;
  }
  for (Pattern& pattern : patterns_) pattern.type_read = true;
  if (ranks_vary_) on_sizes(tensor);
}

void Reliance::on_size(const SsaValue* tensor, int64_t dim) {
  if (tensor->node()) return on_sizes(tensor);
  Pattern& pattern = patterns_[position_of(tensor)];
  pattern.type_read = true;
  pattern.type.sizes[dim] = tensor->tensor().sizes[dim];
}

void Reliance::on_lowering(const SsaValue* tensor) {
  for (Pattern& pattern : patterns_) pattern.type_read |= pattern.kind != Kind::tensor;
  follow({tensor, Depth::lowering});
}

void Reliance::follow(Need first) {
  for (std::vector<Need> pending{first}; !pending.empty();) {
    const auto [value, depth] = pending.back();
    pending.pop_back();
    if (!followed_[static_cast<int>(depth)].insert(value).second) continue;
    const Node* node = value->node();
    if (!node) {
      const size_t position = position_of(value);
      Pattern& pattern = patterns_[position];
      if (value->type.is_number()) pattern.value = examples_[position];
      if (!value->type.is_tensor()) continue;
      pattern.type.sizes = value->tensor().sizes;
      pattern.type_read = true;
      pattern.lowered |= depth == Depth::lowering;
      pattern.strides_read |= depth == Depth::strides;
      continue;
    }
    const std::optional<Overload> overload = find_overload(*node);
    const bool is_tensor_op = overload && overload->row->define;
    const bool reads_strides = node->kind == "aten::stride" || node->kind == "aten::is_contiguous";
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const SsaValue* input = node->input(i);
      const bool is_only_data = is_tensor_op && input->type.is_number() &&
                                overload->parameter(i, node->inputs().size()).takes_live_number();
      if (!is_only_data) pending.push_back({input, reads_strides ? Depth::strides : depth});
    }
  }
}

}  // namespace braze::detail::api
