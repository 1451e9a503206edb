#include "fuser/group/convolutions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "fuser/group/blocking.h"
#include "fuser/group/prepare.h"
#include "fuser/lower/simplify.h"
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
