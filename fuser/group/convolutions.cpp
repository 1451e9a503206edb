#include "fuser/group/convolutions.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "fuser/group/prepare.h"
#include "fuser/lower/simplify.h"
#include "ir/ops/builder/indexing.h"
#include "ir/ops/builder/math.h"

namespace braze::detail {
namespace {

std::optional<Blocks> blocks_for(const Node& node, ChooseBlocks library) {
  if (!library || node.output()->tensor().dtype == DType::f64) return std::nullopt;
  return library(node.input(0)->tensor().sizes, node.input(1)->tensor().sizes, ConvolutionShape::of(node));
}

/// A convolution, and the nodes that its library call stands for too.
struct Chain {
  Node* convolution;
  /// Each gives a node and its operand that is not the chain's own value.
  std::vector<Use> per_channel;
  std::optional<Use> residual;
  bool has_relu = false;
};

/// Whether `operand` varies only along the channels of a tensor of `rank` dimensions.
bool is_per_channel(const SsaValue* operand, int64_t rank) {
  const Shape& sizes = operand->tensor().sizes;
  const int64_t dim = std::ssize(sizes) - rank + 1;
  return numel(sizes) == (dim < 0 ? 1 : sizes[dim]);
}

/// Adds the one user of the chain's value, if the library can run it.
bool extend(Chain& chain, const Use& use) {
  const Node& user = *use.user;
  const TensorType& type = user.input(use.index)->tensor();
  if (chain.has_relu || user.prim != Prim::pointwise || user.output()->tensor().sizes != type.sizes)
    return false;
  if (user.is(Pointwise::relu)) return chain.has_relu = true;
  const bool is_affine =
      user.is(Pointwise::add) || user.is(Pointwise::mul) || (user.is(Pointwise::sub) && use.index == 0);
  if (!is_affine || chain.residual) return false;
  const Use other{use.user, 1 - use.index};
  const SsaValue* operand = user.input(other.index);
  if (is_per_channel(operand, type.rank()))
    chain.per_channel.push_back(other);
  else if (user.is(Pointwise::add) && operand->tensor().sizes == type.sizes &&
           !ConvolutionShape::of(*chain.convolution).transposed)
    chain.residual = other;
  else
    return false;
  return true;
}

/// One that a library reads is stored anyway, and in one kernel would compute every piece at every point.
bool is_uneven_cat(const SsaValue* value) {
  if (value->prim() != Prim::cat) return false;
  const std::span<SsaValue* const> pieces = value->node()->operands();
  return std::ranges::any_of(
      pieces, [&](const SsaValue* piece) { return piece->tensor().sizes != pieces[0]->tensor().sizes; });
}

/// `x` if its elements lie in memory in row-major order, else such a copy.
Expr stored_contiguously(Expr x) {
  const std::optional<Window> window = stored_window(x.value());
  return window && is_contiguous(window->sizes, window->strides) ? x
                                                                 : clone(x, contiguous_strides(x.sizes()));
}

/// Keeps the values between two convolutions in the layout that the first one wrote (see
/// ir/ops/builder/convolution.h). It is shown a simplified graph's nodes in order, and repeats those that it
/// can on the blocked tensors.
class Blocking {
 public:
  explicit Blocking(Builder& builder) : builder_(builder) {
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

  /// `value` in blocks along dimension 1, contiguous in memory.
  Expr stored_in_blocks(SsaValue* value, int64_t block) {
    Expr& stored = stored_[{value->id(), block}];
    if (!stored) stored = stored_contiguously(in_blocks(value, 1, block));
    return stored;
  }

  /// Makes the users of `value` read `in_blocks`, whose channels are dimension `dim`.
  void replace(SsaValue* value, Expr in_blocks, int64_t dim = 1) {
    Expr plain = unblocked(in_blocks, dim);
    if (results_.contains(value)) plain = clone(plain, value->tensor().strides);
    in_blocks.value()->name = value->name;
    value->replace_all_uses_with(plain.value());
    blocked_[plain.value()] = {in_blocks, dim};
  }

  /// Repeats `node` in blocks if an operand is so, it leaves the channels alone, and a convolution follows.
  void follow(Node& node) {
    if (node.prim == Prim::none || !feeds_convolution_.contains(node.output())) return;
    const std::optional<BlockedValue> leader = leading_operand(node);
    const std::optional<BlockedValue> found = leader ? repeat(node, *leader) : std::nullopt;
    if (!found) return;
    if (is_view(node.prim))
      blocked_[node.output()] = *found;  // A view has no memory to lay out, and a result may rely on it.
    else
      replace(node.output(), found->value, found->dim);
  }

 private:
  /// A value in blocks.
  struct BlockedValue {
    Expr value;
    int64_t dim;

    int64_t block() const { return value.size(-1); }
  };

  Expr in_blocks(SsaValue* value, int64_t dim, int64_t block) {
    const auto found = blocked_.find(value);
    if (found != blocked_.end() && found->second.dim == dim && found->second.block() == block)
      return found->second.value;
    return blocked(builder_.wrap(value), dim, block);
  }

  /// The largest operand that is in blocks decides the result's.
  std::optional<BlockedValue> leading_operand(const Node& node) const {
    std::optional<BlockedValue> leader;
    for (const SsaValue* operand : node.operands()) {
      const auto found = blocked_.find(operand);
      if (found != blocked_.end() && (!leader || found->second.value.numel() > leader->value.numel()))
        leader = found->second;
    }
    return leader;
  }

  std::optional<BlockedValue> repeat(const Node& node, const BlockedValue& leader) {
    if (node.prim == Prim::reshape) return repeat_reshape(node, leader);
    const Shape& sizes = node.output()->tensor().sizes;
    const int64_t dim = leader.dim, block = leader.block();
    if (std::ssize(sizes) + 1 != leader.value.rank()) return std::nullopt;
    if (node.prim == Prim::cat && node.int_argument(node.operands().size()) == dim)
      return join_channels(node, leader);
    const bool treats_channels_alike =
        node.prim == Prim::pointwise || node.prim == Prim::clone || node.prim == Prim::expand ||
        node.prim == Prim::cat || (node.prim == Prim::slice && node.int_argument(1) != dim) ||
        (node.prim == Prim::reduce && std::ranges::count(node.ints_argument(1), dim) == 0) ||
        (node.prim == Prim::flip && std::ranges::count(node.ints_argument(1), dim) == 0) ||
        (node.prim == Prim::gather && std::ranges::count(indexed_dims(node), dim) == 0);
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
  std::optional<BlockedValue> repeat_reshape(const Node& node, const BlockedValue& operand) {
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
  std::optional<BlockedValue> join_channels(const Node& node, const BlockedValue& leader) {
    const int64_t dim = leader.dim;
    const bool is_channels_last = leader.value.size(dim) == 1;
    std::vector<SsaValue*> inputs;
    for (SsaValue* piece : node.operands()) {
      const int64_t channels = piece->tensor().sizes[dim],
                    block = is_channels_last ? channels : leader.block();
      if (channels % block != 0) return std::nullopt;
      inputs.push_back(in_blocks(piece, dim, block).value());
    }
    inputs.push_back(builder_.constant(Scalar(is_channels_last ? leader.value.rank() - 1 : dim)).value());
    return copy(node, inputs, dim, is_channels_last ? node.output()->tensor().sizes[dim] : leader.block());
  }

  BlockedValue copy(const Node& node, const std::vector<SsaValue*>& inputs, int64_t dim, int64_t block) {
    const Expr result = builder_.copy(node, inputs);
    result.value()->type = TensorType::contiguous(result.dtype(), blocked_sizes(result.sizes(), dim, block));
    return {result, dim};
  }

  Builder& builder_;
  std::unordered_set<const SsaValue*> feeds_convolution_, results_;
  std::unordered_map<const SsaValue*, BlockedValue> blocked_;
  std::map<std::pair<int, int64_t>, Expr> stored_;
};

class LibraryCalls {
 public:
  LibraryCalls(Graph& graph, ChooseBlocks library)
      : builder_(graph), blocking_(builder_), library_(library) {}

  void run(bool across_ops) {
    Graph& graph = builder_.graph();
    for (Node& node : graph.nodes())
      if (node.prim == Prim::convolution) find_chain(node, across_ops);
    for (Node& node : graph.nodes()) {
      builder_.insert_before(&node);
      builder_.location = node.location;
      if (const auto chain = chains_.find(&node); chain != chains_.end())
        blocking_.replace(node.output(), call(chain->second));
      else if (!taken_.contains(&node))
        blocking_.follow(node);
    }
    remove_dead_primitives(graph);
    for (Node& node : graph.nodes())
      if (node.prim == Prim::convolution && is_uneven_cat(node.input(0)))
        assemble_in_memory(*node.input(0)->node());
  }

 private:
  void find_chain(Node& convolution, bool across_ops) {
    Chain chain{&convolution};
    const Node* last = &convolution;
    for (taken_.insert(last); last->output()->uses().size() == 1; taken_.insert(last)) {
      const Use& use = last->output()->uses()[0];
      const bool may_join = across_ops || use.user->location.call == convolution.location.call;
      if (!may_join || taken_.contains(use.user) || !extend(chain, use)) break;
      last = use.user;
    }
    chains_.emplace(last, std::move(chain));
  }

  /// The scale and the shift: what the chain's arithmetic on each channel comes to.
  std::pair<Expr, Expr> affine_map(const Chain& chain) {
    const int64_t channels = chain.convolution->output()->tensor().sizes[1];
    Expr scale, shift;
    for (const auto& [node, index] : chain.per_channel) {
      const Expr operand = builder_.wrap(node->input(index)), values = reshape(operand, {operand.numel()});
      if (node->is(Pointwise::mul)) {
        scale = scale ? scale * values : values;
        if (shift) shift = shift * values;
      } else {
        const Expr term = node->is(Pointwise::sub) ? -values : values;
        shift = shift ? shift + term : term;
      }
    }
    const auto stored = [&](Expr values, double fallback) {
      if (values) return stored_contiguously(expand(values, {channels}));
      HostTensor same(DType::f32, {channels});
      for (int64_t i = 0; i < channels; ++i) same.set(i, fallback);
      return builder_.literal(std::move(same));
    };
    return {stored(scale, 1), stored(shift, 0)};
  }

  Expr call(const Chain& chain) {
    const Node& node = *chain.convolution;
    builder_.location = node.location;
    const Blocks blocks = blocks_for(node, library_).value();
    const Expr x = blocking_.stored_in_blocks(node.input(0), blocks.input);
    Expr weight = builder_.wrap(node.input(1));
    const std::optional<Window> window = stored_window(weight.value());
    if (!window || !is_dense(window->sizes, window->strides)) weight = stored_contiguously(weight);
    const auto [scale, shift] = affine_map(chain);

    std::vector<SsaValue*> inputs = {x.value(), weight.value(), scale.value(), shift.value()};
    if (const std::optional<Use>& use = chain.residual)
      inputs.push_back(blocking_.stored_in_blocks(use->user->input(use->index), blocks.result).value());
    for (SsaValue* argument : ConvolutionShape::of(node).arguments(builder_)) inputs.push_back(argument);
    for (const Scalar argument : {Scalar(blocks.result), Scalar(chain.has_relu)})
      inputs.push_back(builder_.constant(argument).value());
    const Shape sizes = blocked_sizes(node.output()->tensor().sizes, 1, blocks.result);
    return builder_.primitive(Prim::convolution, inputs, TensorType::contiguous(DType::f32, sizes));
  }

  Builder builder_;
  Blocking blocking_;
  ChooseBlocks library_;
  std::unordered_map<const Node*, Chain> chains_;  ///< By the last node of each.
  std::unordered_set<const Node*> taken_;          ///< The nodes of all chains.
};

}  // namespace

bool expand_convolutions(Graph& graph, ChooseBlocks library) {
  Builder builder(graph);
  bool changed = false;
  for (Node& node : graph.nodes()) {
    if (node.prim != Prim::convolution) continue;
    const DType dtype = node.output()->tensor().dtype;
    const bool is_taken = blocks_for(node, library).has_value();
    if (is_taken && dtype == DType::f32) continue;
    builder.insert_before(&node);
    builder.location = node.location;
    const Expr x = builder.wrap(node.input(0)), weight = builder.wrap(node.input(1));
    const ConvolutionShape shape = ConvolutionShape::of(node);
    const DType working = is_taken ? DType::f32 : dtype;
    const Expr left = cast(x, working), right = cast(weight, working);
    const Expr result = cast((is_taken ? convolution : convolution_as_product)(left, right, shape), dtype);
    node.output()->replace_all_uses_with(result.value());
    changed = true;
  }
  return changed;
}

void call_convolution_library(Graph& graph, ChooseBlocks library, bool across_ops) {
  const auto is_convolution = [](const Node& node) { return node.prim == Prim::convolution; };
  if (std::ranges::any_of(graph.nodes(), is_convolution)) LibraryCalls(graph, library).run(across_ops);
}

}  // namespace braze::detail
