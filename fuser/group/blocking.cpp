#include "fuser/group/blocking.h"

#include <algorithm>

#include "fuser/group/prepare.h"
#include "ir/ops/builder/convolution.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/structure.h"

namespace braze::detail {
namespace {

bool contains(const Shape& dims, int64_t dim) { return std::ranges::find(dims, dim) != dims.end(); }

}  // namespace

Expr stored_contiguously(Expr x) {
  const std::optional<Window> window = stored_window(x.value());
  return window && is_contiguous(window->sizes, window->strides) ? x
                                                                 : clone(x, contiguous_strides(x.sizes()));
}

Blocking::Blocking(Builder& builder) : builder_(builder) {
  const Graph& graph = builder.graph();
  for (SsaValue* output : graph.outputs()) results_.insert(view_root(output));
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->prim == Prim::convolution)
      feeds_convolution_.insert(node->input(0));
    else if (node->prim != Prim::none && !is_library_call(node->prim) &&
             feeds_convolution_.contains(node->output()))
      feeds_convolution_.insert(node->operands().begin(), node->operands().end());
  }
}

Expr Blocking::in_blocks(SsaValue* value, int64_t dim, int64_t block) {
  const auto found = blocked_.find(value);
  if (found != blocked_.end() && found->second.dim == dim && found->second.block() == block)
    return found->second.value;
  return blocked(builder_.wrap(value), dim, block);
}

Expr Blocking::stored_in_blocks(SsaValue* value, int64_t block) {
  Expr& stored = stored_[{value->id(), block}];
  if (!stored) stored = stored_contiguously(in_blocks(value, 1, block));
  return stored;
}

void Blocking::replace(SsaValue* value, Expr in_blocks, int64_t dim) {
  Expr plain = unblocked(in_blocks, dim);
  if (results_.contains(value)) plain = clone(plain, value->tensor().strides);
  in_blocks.value()->name = value->name;
  value->replace_all_uses_with(plain.value());
  blocked_[plain.value()] = {in_blocks, dim};
}

void Blocking::follow(Node& node) {
  if (node.prim == Prim::none || !feeds_convolution_.contains(node.output())) return;
  const std::optional<BlockedValue> leader = leading_operand(node);
  const std::optional<BlockedValue> found = leader ? repeat(node, *leader) : std::nullopt;
  if (!found) return;
  if (is_view(node.prim))
    blocked_[node.output()] = *found;  // A view has no memory to lay out, and a result may rely on it.
  else
    replace(node.output(), found->value, found->dim);
}

/// The largest operand that is in blocks decides the result's.
std::optional<Blocking::BlockedValue> Blocking::leading_operand(const Node& node) const {
  std::optional<BlockedValue> leader;
  for (const SsaValue* operand : node.operands()) {
    const auto found = blocked_.find(operand);
    if (found != blocked_.end() && (!leader || found->second.value.numel() > leader->value.numel()))
      leader = found->second;
  }
  return leader;
}

std::optional<Blocking::BlockedValue> Blocking::repeat(const Node& node, const BlockedValue& leader) {
  if (node.prim == Prim::reshape) return repeat_reshape(node, leader);
  const Shape& sizes = node.output()->tensor().sizes;
  const int64_t dim = leader.dim, block = leader.block();
  if (std::ssize(sizes) + 1 != leader.value.rank()) return std::nullopt;
  if (node.prim == Prim::cat && node.int_argument(node.operands().size()) == dim)
    return join_channels(node, leader);
  const bool treats_channels_alike = node.prim == Prim::pointwise || node.prim == Prim::clone ||
                                     node.prim == Prim::expand || node.prim == Prim::cat ||
                                     (node.prim == Prim::slice && node.int_argument(1) != dim) ||
                                     (node.prim == Prim::reduce && !contains(node.ints_argument(1), dim)) ||
                                     (node.prim == Prim::flip && !contains(node.ints_argument(1), dim)) ||
                                     (node.prim == Prim::gather && !contains(indexed_dims(node), dim));
  if (!treats_channels_alike || sizes[dim] != leader.value.size(dim) * block) return std::nullopt;

  std::vector<SsaValue*> inputs = node.inputs();
  for (size_t i = 0; i < node.operands().size(); ++i) {
    Shape own = inputs[i]->tensor().sizes;
    if (own.empty()) continue;
    own.insert(own.begin(), sizes.size() - own.size(), 1);
    inputs[i] =
        in_blocks(reshape(builder_.wrap(inputs[i]), own).value(), dim, own[dim] == 1 ? 1 : block).value();
  }
  if (node.prim == Prim::expand) inputs[1] = builder_.constant(blocked_sizes(sizes, dim, block)).value();
  return copy(node, inputs, dim, block);
}

/// If the channels stay a dimension of their own.
std::optional<Blocking::BlockedValue> Blocking::repeat_reshape(const Node& node,
                                                               const BlockedValue& operand) {
  const Shape &from = node.input(0)->tensor().sizes, &to = node.output()->tensor().sizes;
  const int64_t before = numel({from.begin(), from.begin() + operand.dim});
  int64_t seen = 1;
  for (int64_t dim = 0; dim < std::ssize(to); seen *= to[dim++]) {
    if (seen != before || to[dim] != from[operand.dim]) continue;
    const Expr sizes = builder_.constant(blocked_sizes(to, dim, operand.block()));
    return copy(node, {operand.value.value(), sizes.value()}, dim, operand.block());
  }
  return std::nullopt;
}

/// Pieces with channels last are joined along the last dimension; others, if they are whole blocks, along
/// `dim`.
std::optional<Blocking::BlockedValue> Blocking::join_channels(const Node& node, const BlockedValue& leader) {
  const int64_t dim = leader.dim;
  const bool is_channels_last = leader.value.size(dim) == 1;
  std::vector<SsaValue*> inputs;
  for (SsaValue* piece : node.operands()) {
    const int64_t channels = piece->tensor().sizes[dim], block = is_channels_last ? channels : leader.block();
    if (channels % block != 0) return std::nullopt;
    inputs.push_back(in_blocks(piece, dim, block).value());
  }
  inputs.push_back(builder_.constant(Scalar(is_channels_last ? leader.value.rank() - 1 : dim)).value());
  return copy(node, inputs, dim, is_channels_last ? node.output()->tensor().sizes[dim] : leader.block());
}

Blocking::BlockedValue Blocking::copy(const Node& node, const std::vector<SsaValue*>& inputs, int64_t dim,
                                      int64_t block) {
  const Expr result = builder_.copy(node, inputs);
  result.value()->type = TensorType::contiguous(result.dtype(), blocked_sizes(result.sizes(), dim, block));
  return {result, dim};
}

}  // namespace braze::detail
